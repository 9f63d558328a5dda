import { setTimeout } from 'node:timers/promises';
import type { InjectionToken, OnModuleInit, Provider } from '@nestjs/common';
import { DiscoveryService } from '@nestjs/core';
import type { IdService } from '../../entities/source.js';
import { attach } from './attach.js';
import { isDataSource } from './internals.js';
import { type LateService, Link } from './link.js';

type Wrapper = ReturnType<DiscoveryService['getProviders']>[number];

const OPTIONS_WAIT_MS = 2000;

/** Makes every TypeORM DataSource among the app's providers fill marked fields from the service of this token. */
export function typeOrmWiring(service: InjectionToken, options: InjectionToken): Provider {
  return {
    provide: TypeOrmWiring,
    inject: [DiscoveryService],
    useFactory: (discovery: DiscoveryService) => new TypeOrmWiring(discovery, service, options),
  };
}

/**
 * Each DataSource is attached as soon as Nest has made it. `onModuleInit` is too late: another module's hook or
 * factory may insert first, and a testing module is often never initialised. For the same reason this class does
 * not inject the service, which would make it wait for Redis.
 */
class TypeOrmWiring implements OnModuleInit {
  private readonly service: LateService;

  constructor(
    private readonly discovery: DiscoveryService,
    serviceToken: InjectionToken,
    optionsToken: InjectionToken,
  ) {
    const providers = discovery.getProviders();
    const find = (wanted: InjectionToken): Wrapper | undefined =>
      providers.find(({ token }) => token === wanted);
    this.service = lateService(find(serviceToken), find(optionsToken));
    for (const provider of providers) {
      // An entity that cannot be filled is reported by onModuleInit, where an error stops the boot.
      made(provider)
        .then(() => isDataSource(provider.instance) && attach(provider.instance, this.service))
        .catch(() => {});
    }
  }

  async onModuleInit(): Promise<void> {
    const instances = this.discovery.getProviders().map(({ instance }): unknown => instance);
    for (const dataSource of instances.filter(isDataSource)) {
      attach(dataSource, this.service);
      if (dataSource.isInitialized) await Link.of(dataSource)?.check();
    }
  }
}

function lateService(provider: Wrapper | undefined, options: Wrapper | undefined): LateService {
  let ids: IdService | undefined;
  const ready = made(provider).then(() => (ids = provider && withDescribe(provider.instance)));
  // Nest reports a failure to make the service.
  ready.catch(() => {});
  const hasOptions = made(options).then(
    () => true,
    () => true,
  );
  // One wait for all reads. Where the options have come since, they win the race.
  let overdue: Promise<boolean> | undefined;
  return {
    now: () => ids,
    made: ready,
    hasOptions: () => Promise.race([hasOptions, (overdue ??= setTimeout(OPTIONS_WAIT_MS, false))]),
  };
}

/** A test's stand-in for the service may have only the methods that the test calls. */
function withDescribe(ids: IdService): IdService {
  if (typeof ids.describe === 'function') return ids;
  return Object.create(ids, {
    nextMany: { value: (...args: Parameters<IdService['nextMany']>) => ids.nextMany(...args) },
    describe: { value: () => ({ strategy: 'serial', gapless: false, stored: 'text', caseSensitive: false }) },
  });
}

/** Does not resolve with the instance: that would run a provider that has a `then` of its own. */
async function made(provider: Wrapper | undefined): Promise<void> {
  const failure = await provider?.settlementSignal?.asPromise();
  if (failure) throw failure;
}
