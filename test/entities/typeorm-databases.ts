import { createIdGen } from 'nestjs-idgen/core';
import { memoryStore } from 'nestjs-idgen/memory';
import { fillGeneratedIds } from 'nestjs-idgen/typeorm';
import { DataSource } from 'typeorm';
import { startMariaDb, startPostgres } from '../../scripts/servers/index.js';
import { generators } from './support.js';

/** Starts PostgreSQL and MariaDB for a file. Gives the URL for a TypeORM driver. */
export function useServers() {
  let postgres, mariadb;
  beforeAll(
    async () => ([postgres, mariadb] = await Promise.all([startPostgres(), startMariaDb()])),
    180_000,
  );
  afterAll(() => Promise.all([postgres?.stop(), mariadb?.stop()]));
  return (type: string): string => (type === 'postgres' ? postgres : mariadb).url;
}

export function memoryIds(more: object = {}): Promise<any> {
  return createIdGen({ store: memoryStore(), generators: { ...generators, ...more } } as any);
}

/** A DataSource with no Nest, on empty tables. */
export function connect(ids: any, options: any): Promise<DataSource> {
  return fillGeneratedIds(
    new DataSource({ dropSchema: true, synchronize: true, ...options }),
    ids,
  ).initialize();
}
