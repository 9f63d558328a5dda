import { Inject, Module, Optional } from '@nestjs/common';
import type { DynamicModule, OnApplicationShutdown, OnModuleInit } from '@nestjs/common';
import { createNoopMeter, metrics } from '@opentelemetry/api';
import type { MeterProvider } from '@opentelemetry/api';
import { IdGenService } from '../../nest/id-gen.service.js';
import { reportCounts, reportStoreCalls } from './instruments.js';

export interface IdGenMetricsOptions {
  /** Used in place of the global provider. */
  meterProvider?: MeterProvider;
}

const METRICS_OPTIONS = Symbol.for('nestjs-idgen:metrics-options');

/** Reports to the OpenTelemetry SDK that is running when the app starts. With none, it attaches nothing. */
@Module({})
export class IdGenMetricsModule implements OnModuleInit, OnApplicationShutdown {
  private stops: (() => void)[] = [];

  static register(options: IdGenMetricsOptions): DynamicModule {
    return {
      module: IdGenMetricsModule,
      providers: [{ provide: METRICS_OPTIONS, useFactory: () => options }],
    };
  }

  constructor(
    @Inject(IdGenService) private readonly ids: IdGenService,
    @Optional() @Inject(METRICS_OPTIONS) private readonly options?: IdGenMetricsOptions,
  ) {}

  onModuleInit(): void {
    const meter = (this.options?.meterProvider ?? metrics).getMeter('nestjs-idgen');
    if (meter === createNoopMeter()) return;
    this.stops = [reportCounts(meter, this.ids), reportStoreCalls(meter, this.ids)];
  }

  onApplicationShutdown(): void {
    for (const stop of this.stops) stop();
  }
}
