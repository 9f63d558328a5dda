import { Inject, Injectable, type OnModuleInit } from '@nestjs/common';
import { DiscoveryService } from '@nestjs/core';
import { IdGenService } from '../../nest/id-gen.service.js';
import type { IdSource } from '../../entities/assign.js';
import { attach, isDataSource } from './attach.js';

type Provider = ReturnType<DiscoveryService['getProviders']>[number];

/**
 * Makes every TypeORM DataSource among the app's providers fill `@GeneratedId()` fields.
 *
 * Each is attached as soon as Nest has made it. `onModuleInit` is too late: another module's hook or factory
 * may insert first, and a testing module is often never initialised. For the same reason this class does not
 * inject the service, which would make it wait for Redis.
 */
@Injectable()
export class TypeOrmWiring implements OnModuleInit {
  private readonly source: IdSource;

  constructor(@Inject(DiscoveryService) private readonly discovery: DiscoveryService) {
    const providers = discovery.getProviders();
    const service = providers.find(({ token }) => token === IdGenService)!;
    this.source = {
      nextMany: (...args) => made(service).then(() => (service.instance as IdSource).nextMany(...args)),
    };
    for (const provider of providers) {
      // An entity that cannot be filled is reported by onModuleInit, where an error stops the boot.
      made(provider)
        .then(() => this.wire(provider.instance))
        .catch(() => {});
    }
  }

  onModuleInit(): void {
    for (const { instance } of this.discovery.getProviders()) this.wire(instance);
  }

  private wire(instance: unknown): void {
    if (isDataSource(instance)) attach(instance, this.source);
  }
}

/** Does not resolve with the instance: that would run a provider that has a `then` of its own. */
async function made(provider: Provider): Promise<void> {
  const failure = await provider.settlementSignal?.asPromise();
  if (failure) throw failure;
}
