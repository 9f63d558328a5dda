// The measured app. It imports the package by name, and so runs the build in dist/.
import 'reflect-metadata';
import type { Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Controller, Get, Inject } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { TypeOrmModule } from '@nestjs/typeorm';
import { Redis } from 'ioredis';
import {
  GeneratedId,
  IdGenModule,
  IdGenService,
  type GeneratorOptions,
  type IdGenOptions,
} from 'nestjs-idgen';
import { sqlLedger } from 'nestjs-idgen/sql';
import { Pool } from 'pg';
import { Column, DataSource, Entity, PrimaryColumn } from 'typeorm';
import type { Urls } from './servers.js';

export interface Row {
  id: string;
  item: string;
}

export interface Setup {
  generators: Record<string, GeneratorOptions>;
  /** Where the app has only one of the two: the SQL ledger, or Redis as its own ledger. */
  servers?: 'ledger' | 'redis';
}

export interface App {
  ids: IdGenService;
  /** Plain ioredis, without and with auto-pipelining. */
  clients: { plain: Redis; pipelined: Redis };
  database: DataSource;
  /** Plain `pg`, with its default of ten connections. */
  pool: Pool;
  /** An entity that gets its key from the tag `id`. */
  Marked: new () => Row;
  /** It serves `/id` and `/constant`. */
  url: string;
  urls: Urls;
  /** The last one given runs first. */
  onClose(close: () => Promise<unknown>): void;
  close(): Promise<void>;
}

@Controller()
class IdController {
  constructor(@Inject(IdGenService) private readonly ids: IdGenService) {}

  @Get('id')
  id(): Promise<string> {
    return this.ids.next('id');
  }

  @Get('constant')
  constant(): string {
    return '1589069132723232772';
  }
}

function entityOf(keyType: 'bigint' | 'text'): App['Marked'] {
  @Entity()
  class Marked {
    @PrimaryColumn(keyType) @GeneratedId('id') id!: string;
    @Column('text') item = 'tea';
  }
  return Marked;
}

/** Every other option has its default. */
export function optionsOf(urls: Urls, { generators, servers }: Setup): IdGenOptions {
  return {
    ...(servers !== 'ledger' && { redis: urls.redis }),
    ledger: servers === 'redis' ? 'redis' : sqlLedger(urls.postgres),
    generators,
  };
}

export async function startApp(urls: Urls, setup: Setup): Promise<App> {
  const { generators } = setup;
  const isText = ['serial', 'code', 'uuid'].includes(generators.id?.strategy ?? '');
  const Marked = entityOf(isText ? 'text' : 'bigint');
  const database = { type: 'postgres' as const, url: urls.postgres, entities: [Marked] };
  const imports = [IdGenModule.forRoot(optionsOf(urls, setup)), TypeOrmModule.forRoot(database)];
  const root = { module: class BenchModule {}, imports, controllers: [IdController] };
  const nest = await NestFactory.create(root, { logger: ['warn', 'error'], abortOnError: false });
  const { port } = ((await nest.listen(0, '127.0.0.1')) as Server).address() as AddressInfo;
  const dataSource = nest.get(DataSource);
  await dataSource.query('DROP TABLE IF EXISTS marked');
  await dataSource.synchronize();

  const pool = new Pool({ connectionString: urls.postgres });
  const clients = {
    plain: new Redis(urls.redis),
    pipelined: new Redis(urls.redis, { enableAutoPipelining: true }),
  };
  const closers: (() => Promise<unknown>)[] = [];
  return {
    Marked,
    ids: nest.get(IdGenService),
    clients,
    database: dataSource,
    pool,
    url: `http://127.0.0.1:${port}`,
    urls,
    onClose: (close) => void closers.unshift(close),
    async close() {
      for (const close of closers) await close();
      await pool.end();
      for (const client of Object.values(clients)) client.disconnect();
      await nest.close();
    },
  };
}
