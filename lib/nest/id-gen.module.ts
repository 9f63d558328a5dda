import {
  ConfigurableModuleBuilder,
  type DynamicModule,
  Inject,
  Logger,
  Module,
  type OnApplicationShutdown,
} from '@nestjs/common';
import { DiscoveryModule, ModulesContainer } from '@nestjs/core';
import { checkOptions, withStore } from '../core/settings.js';
import type { IdGenOptions, StoreFactory } from '../core/options.js';
import { Runtime } from '../core/runtime.js';
import { typeOrmWiring } from '../integrations/typeorm/wiring.js';
import { type FeatureGenerators, featureModule, featuresOf } from './feature.js';
import { IdGenService } from './id-gen.service.js';
import { shutDownLast } from './shutdown-order.js';
import { ID_GEN_STORE, OPTIONS, REDIS_POOLS, RUNTIME } from './tokens.js';

/** For `forRootAsync` with `useClass` or `useExisting`. */
export interface IdGenOptionsFactory {
  createIdGenOptions(): IdGenOptions | Promise<IdGenOptions>;
}

const { ConfigurableModuleClass } = new ConfigurableModuleBuilder<IdGenOptions>({
  optionsInjectionToken: OPTIONS,
})
  .setClassMethodName('forRoot')
  .setFactoryMethodName('createIdGenOptions')
  .setExtras({ isGlobal: true }, (definition, { isGlobal }) => ({ ...definition, global: isGlobal ?? true }))
  .build();

@Module({
  imports: [DiscoveryModule],
  providers: [
    {
      // Connects in a factory, because another module can be initialised before this one.
      provide: RUNTIME,
      inject: [OPTIONS, ID_GEN_STORE, ModulesContainer],
      useFactory: (options: IdGenOptions, store: StoreFactory | null, modules: ModulesContainer) =>
        Runtime.open(
          checkOptions(store ? withStore(options, store) : options, featuresOf(modules)),
          new Logger('IdGen'),
        ),
    },
    { provide: ID_GEN_STORE, useValue: null },
    { provide: REDIS_POOLS, inject: [RUNTIME], useFactory: (runtime: Runtime) => runtime.pools },
    IdGenService,
    typeOrmWiring(IdGenService, OPTIONS),
  ],
  exports: [IdGenService, REDIS_POOLS, RUNTIME],
})
export class IdGenModule extends ConfigurableModuleClass implements OnApplicationShutdown {
  /** Declares a feature module's generators, and provides them to `@InjectIdGenerator(tag)`. */
  static forFeature(generators: FeatureGenerators): DynamicModule {
    return featureModule(generators);
  }

  constructor(
    @Inject(RUNTIME) private readonly runtime: Runtime,
    @Inject(ModulesContainer) modules: ModulesContainer,
  ) {
    super();
    shutDownLast(IdGenModule, modules);
  }

  onApplicationShutdown(): Promise<void> {
    return this.runtime.close();
  }
}
