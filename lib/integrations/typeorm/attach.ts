import type { DataSource } from 'typeorm';
import { installHooks } from './hooks.js';
import { type LateService, Link } from './link.js';
import { marksOf } from './marks.js';
import { wrap } from './wrap.js';

const WATCH = Symbol.for('nestjs-idgen:watch');

export function isDataSource(value: unknown): value is DataSource {
  // An own property, read without a getter: some providers are proxies that answer to any name.
  return Object.getOwnPropertyDescriptor(Object(value), '@instanceof')?.value === Symbol.for('DataSource');
}

/**
 * Makes a DataSource fill marked columns, initialised or not. A second call only replaces the service. One that
 * is known to have no marked entity is left as it is.
 */
export function attach(
  dataSource: DataSource & { [WATCH]?: { service: LateService } },
  service: LateService,
): void {
  const isBuilt = dataSource.entityMetadatas.length > 0;
  if (dataSource.isInitialized && isBuilt && !hasMarks(dataSource)) return;
  const watch = (dataSource[WATCH] ??= watchInitialisation(dataSource, service));
  watch.service = service;
  prepare(dataSource, service);
}

function hasMarks(dataSource: DataSource): boolean {
  return dataSource.entityMetadatas.some((metadata) => marksOf(metadata).length > 0);
}

function watchInitialisation(dataSource: DataSource, service: LateService): { service: LateService } {
  const watch = { service };
  // Entities are read before migrations run, and tables are checked after.
  wrap(dataSource, 'buildMetadatas', async (_, __: [], run: () => Promise<void>) => {
    await run();
    prepare(dataSource, watch.service);
  });
  wrap(dataSource, 'initialize', async (_, __: [], run: () => Promise<DataSource>) => {
    await run();
    try {
      if (watch.service.now()) await Link.of(dataSource)?.check();
    } catch (error) {
      await dataSource.destroy();
      throw error;
    }
    return dataSource;
  });
  return watch;
}

function prepare(dataSource: DataSource, service: LateService): void {
  if (!hasMarks(dataSource)) return;
  const link = Link.of(dataSource) ?? new Link(dataSource, service);
  link.service = service;
  installHooks(link);
  link.prepare();
}
