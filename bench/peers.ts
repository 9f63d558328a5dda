// What the package is measured against, each used as its own manual shows, and each giving text.
import { randomUUID } from 'node:crypto';
import { Snowflake } from '@sapphire/snowflake';
import FlakeId from 'flake-idgen';
import type { Redis } from 'ioredis';
import type { Pool } from 'pg';
import { v7 } from 'uuid';
import { baselineClient } from '../scripts/baseline.js';
import type { Call } from './loops.js';
import type { Entrant } from './measure.js';
import { createNumbers, upsert } from './upsert.js';

const EPOCH_MS = Date.UTC(2015, 0);

function bothWays(name: string, prepare: (redis: Redis) => Call, command?: string): Entrant[] {
  return [
    { name, command, prepare: ({ clients }) => prepare(clients.plain) },
    { name: `${name}, auto-pipelined`, command, prepare: ({ clients }) => prepare(clients.pipelined) },
  ];
}

export const inProcess = (name: string, prepare: Entrant['prepare']): Entrant => ({
  name,
  prepare,
  isSync: true,
});

export const SCRIPT = bothWays('one script call per ID', (redis) => baselineClient(redis).next);

export const incr = async (redis: Redis): Promise<string> => String(await redis.incr('plain'));

export const INCR = bothWays('INCR', (redis) => () => incr(redis), 'incr');

/** A prepared upsert on a pool of ten connections. `prepare` makes the call that is measured. */
export const upserting = (prepare: (pool: Pool) => Call | Promise<Call>): Entrant => ({
  name: 'a prepared upsert',
  async prepare({ pool }) {
    await createNumbers(pool);
    return prepare(pool);
  },
});

export const UPSERT = upserting((pool) => () => upsert(pool, 'plain'));

/** The text of the benchmark's `serial`, with a row for each day. */
export const SERIAL_UPSERT = upserting((pool) => async () => {
  const day = new Date().toISOString().slice(0, 10).replaceAll('-', '');
  return `INV-${day}-${(await upsert(pool, day)).padStart(6, '0')}`;
});

export const upsertBy = (count: number): Entrant =>
  upserting((pool) => async () => {
    const first = Number(await upsert(pool, 'plain', { count })) - count + 1;
    const ids = new Array<string>(count);
    for (let i = 0; i < count; i++) ids[i] = String(first + i);
    return ids;
  });

export const NEXTVAL: Entrant = {
  name: 'nextval on a pool',
  async prepare({ pool }) {
    await pool.query('CREATE SEQUENCE IF NOT EXISTS plain');
    return async () => (await pool.query<{ id: string }>("SELECT nextval('plain') AS id")).rows[0]?.id;
  },
};

export const SAPPHIRE = inProcess('@sapphire/snowflake', () => {
  const snowflake = new Snowflake(EPOCH_MS);
  return () => snowflake.generate().toString();
});

export const SAPPHIRE_PARSE = inProcess('@sapphire/snowflake', () => {
  const snowflake = new Snowflake(EPOCH_MS);
  const ids = Array.from({ length: 1024 }, () => snowflake.generate().toString());
  let i = 0;
  return () => snowflake.deconstruct(ids[i++ & 1023] ?? '');
});

export const FLAKE = inProcess('flake-idgen', () => {
  const flake = new FlakeId({ epoch: EPOCH_MS });
  return () => {
    for (;;) {
      try {
        return flake.next().readBigUInt64BE().toString();
      } catch {
        // It throws while its millisecond is full.
      }
    }
  };
});

export const UUID_V7 = inProcess('uuid v7', () => () => v7());
export const RANDOM_UUID = inProcess('crypto.randomUUID', () => () => randomUUID());

export const OWN_ID: Entrant = {
  name: 'next',
  isYardstick: true,
  prepare:
    ({ ids, Marked }) =>
    async () => {
      const row = new Marked();
      row.id = await ids.next('id');
      return [row];
    },
};
