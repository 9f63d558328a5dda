import { jest } from '@jest/globals';
import { metrics } from '@opentelemetry/api';
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import { IdGenService } from 'nestjs-idgen';
import { memoryStore } from 'nestjs-idgen/memory';
import { IdGenMetricsModule } from 'nestjs-idgen/opentelemetry';
import { boot, redisServer } from '../redis/server.js';
import { until } from '../support/wait.js';

class Reader extends MetricReader {
  protected async onForceFlush() {}
  protected async onShutdown() {}
}

function sdk() {
  const reader = new Reader();
  /** Each series by its name and attributes, as in `idgen.issued{idgen.strategy=uuid}`. */
  async function collect(): Promise<Record<string, any>> {
    const { resourceMetrics, errors } = await reader.collect();
    expect(errors).toEqual([]);
    const series = resourceMetrics.scopeMetrics
      .flatMap((scope) => scope.metrics)
      .flatMap(({ descriptor, dataPoints }) =>
        dataPoints.map(({ attributes, value }) => {
          const labels = Object.entries(attributes).map((pair) => pair.join('='));
          return [`${descriptor.name}{${labels}}`, value];
        }),
      );
    return Object.fromEntries(series);
  }
  return { meterProvider: new MeterProvider({ readers: [reader] }), collect };
}

async function bootMeasured(options: object) {
  const { meterProvider, collect } = sdk();
  const { app } = await boot(options, { imports: [IdGenMetricsModule.register({ meterProvider })] });
  return { app, ids: app.get(IdGenService), collect };
}

afterEach(() => {
  metrics.disable();
  jest.restoreAllMocks();
});

it('reports IDs by strategy, and the size and time of store calls', async () => {
  const redis = await redisServer();
  const generators = { file: { strategy: 'uuid' }, row: { strategy: 'segment' } };
  const { ids, collect } = await bootMeasured({ redis: redis.url, ledger: memoryStore().ledger, generators });
  const calls: any[] = [];
  ids.observe((call) => calls.push(call));
  await Promise.all(Array.from({ length: 64 }, (_, i) => ids.next(`tag-${i}`)));
  await ids.nextMany('file', 3);
  await ids.nextMany('row', 100_000);

  const series = await collect();
  expect(series).toMatchObject({
    'idgen.issued{idgen.strategy=ordered}': 64,
    'idgen.issued{idgen.strategy=uuid}': 3,
    'idgen.issued{idgen.strategy=segment}': 100_000,
  });
  expect(Object.keys(series).join()).not.toContain('tag-');
  for (const store of ['redis', 'ledger']) {
    const own = calls.filter((call) => call.store === store);
    const sum = (field: string) => own.reduce((total, call) => total + call[field], 0);
    expect(series[`idgen.store.batch.size{idgen.store=${store}}`]).toMatchObject({
      count: own.length,
      sum: sum('batchSize'),
    });
    const duration = series[`idgen.store.duration{idgen.store=${store}}`];
    expect(duration.sum).toBeCloseTo(sum('durationMs') / 1000, 9);
    expect(duration.buckets.boundaries).toContain(0.001);
  }
});

it('reports fences, retries, host changes and errors as faults happen', async () => {
  const [first, second] = await Promise.all([redisServer(), redisServer()]);
  const { ids, collect } = await bootMeasured({ redis: [first.url, second.url] });
  await ids.next();
  const before = await collect();

  await first.restart();
  await until('the first host is fenced', () => ids.next().then(() => ids.stats().fences));
  // Only a call that is under way when its host dies is tried again.
  const { storeCalls } = ids.stats();
  first.pause();
  const call = ids.next();
  await until('the call is sent', () => ids.stats().storeCalls > storeCalls);
  await first.kill();
  await call;
  await expect(ids.nextNumber()).rejects.toMatchObject({ code: 'UNSAFE_NUMBER' });

  const after = await collect();
  const { fences, retries, hostChanges } = ids.stats();
  for (const [name, count] of Object.entries({ fences, retries, 'host.changes': hostChanges })) {
    expect(after[`idgen.${name}{}`]).toBe(count);
    expect(count).toBeGreaterThan(before[`idgen.${name}{}`]);
  }
  expect(after['idgen.errors{error.type=UNSAFE_NUMBER}']).toBe(1);
});

it('uses the global provider, and gives its last export the final counts', async () => {
  const { meterProvider, collect } = sdk();
  metrics.setGlobalMeterProvider(meterProvider);
  const { app } = await boot({ store: memoryStore() }, { imports: [IdGenMetricsModule] });
  await app.get(IdGenService).nextMany('order', 5);
  await app.close();
  expect(await collect()).toMatchObject({ 'idgen.issued{idgen.strategy=ordered}': 5 });

  const stats = jest.spyOn(IdGenService.prototype, 'stats');
  await collect();
  expect(stats).not.toHaveBeenCalled();
});

it('attaches nothing when no SDK runs, and lets go at shutdown', async () => {
  const stop = jest.fn();
  const observe = jest.spyOn(IdGenService.prototype, 'observe').mockReturnValue(stop);
  await boot({ store: memoryStore() }, { imports: [IdGenMetricsModule] });
  expect(observe).not.toHaveBeenCalled();

  const { app } = await bootMeasured({ store: memoryStore() });
  expect(observe).toHaveBeenCalledTimes(1);
  await app.close();
  expect(stop).toHaveBeenCalledTimes(1);
});
