// The races of what is not a strategy: each kind of ledger alone, gapless numbers, and the public forms of an ID.
import type { PoolClient } from 'pg';
import Sqids from 'sqids';
import { typeidUnboxed } from 'typeid-js';
import { monotonicFactory } from 'ulid';
import type { App, Setup } from './app.js';
import type { Call } from './loops.js';
import type { Entrant } from './measure.js';
import { INCR, inProcess, NEXTVAL, UPSERT } from './peers.js';
import { COMMITTING, next, ours, type Entry } from './races.js';
import { createNumbers, upsert } from './upsert.js';

export type Feature = Setup & { entries: Entry[] };

const nextCounter = ours('next counter', (app) => () => app.ids.next('counter'));

const ledger: Feature = {
  servers: 'ledger',
  generators: { id: { strategy: 'ordered' }, counter: { strategy: 'counter' } },
  entries: [
    [next, [1, 64], [NEXTVAL]],
    [nextCounter, [1], [UPSERT], COMMITTING],
    [nextCounter, [64], [UPSERT]],
    [
      ours(
        'nextMany(100000)',
        ({ ids }) =>
          () =>
            ids.nextMany('id', 100_000),
      ),
      [1],
    ],
  ],
};

const redisLedger: Feature = {
  servers: 'redis',
  generators: { id: { strategy: 'counter' } },
  entries: [[next, [1, 64], INCR]],
};

/** Each call is a transaction that draws a number and stores a row with it. */
export async function invoicing({ pool }: App, draw: (client: PoolClient) => Promise<string>): Promise<Call> {
  await pool.query('CREATE TABLE IF NOT EXISTS invoices (number bigint)');
  await createNumbers(pool);
  return async () => {
    const client = await pool.connect();
    try {
      await client.query('BEGIN');
      const number = await draw(client);
      await client.query('INSERT INTO invoices VALUES ($1)', [number]);
      await client.query('COMMIT');
      return number;
    } finally {
      client.release();
    }
  };
}

export const GAPLESS: Setup = { generators: { id: { strategy: 'counter', gapless: true } } };

const gapless: Feature = {
  ...GAPLESS,
  entries: [
    [
      ours('next', (app) => invoicing(app, (transaction) => app.ids.next('id', { transaction }))),
      [1, 8],
      [
        {
          name: 'an upsert in the transaction',
          prepare: (app) => invoicing(app, (client) => upsert(client, 'id', { isPrepared: false })),
        },
        // It shows what preparing the statement would gain.
        {
          name: 'a prepared upsert',
          isYardstick: true,
          prepare: (app) => invoicing(app, (client) => upsert(client, 'id')),
        },
      ],
      COMMITTING,
    ],
  ],
};

/** Gives one of 1,024 stored IDs after another. */
async function storedIds({ ids }: App): Promise<() => bigint> {
  const stored = await ids.nextMany('id', 1024, { as: 'bigint' });
  let i = 0;
  return () => stored[i++ & 1023] ?? 0n;
}

const outAndBack = inProcess('encode and decode', async (app) => {
  const stored = await storedIds(app);
  return () => app.ids.decode(app.ids.encode(stored(), 'opaque'), 'opaque');
});

/** Sqids takes no number above 2^53, so an ID goes in as its two halves. */
const SQIDS = inProcess('Sqids', async (app) => {
  const [stored, sqids] = [await storedIds(app), new Sqids()];
  return () => {
    const id = stored();
    const [high = 0, low = 0] = sqids.decode(sqids.encode([Number(id >> 32n), Number(id & 0xffffffffn)]));
    return String((BigInt(high) << 32n) + BigInt(low));
  };
});

const opaque: Feature = {
  generators: { opaque: { encoding: 'opaque', keys: ['a key that only the benchmark ever uses'] } },
  entries: [
    [outAndBack, [1], [SQIDS]],
    [
      ours(
        'nextMany(10000)',
        ({ ids }) =>
          () =>
            ids.nextMany('opaque', 10_000),
      ),
      [1],
    ],
  ],
};

function uuidAs(encoding: 'typeid' | 'ulid', prefix: string | undefined, peer: Entrant): Feature {
  return {
    generators: { id: { strategy: 'uuid', encoding, prefix } },
    entries: [
      [
        inProcess(
          'nextSync',
          ({ ids }) =>
            () =>
              ids.nextSync('id'),
        ),
        [1],
        [peer],
      ],
    ],
  };
}

export const FEATURES = {
  ledger,
  'redis-ledger': redisLedger,
  gapless,
  opaque,
  typeid: uuidAs(
    'typeid',
    'user_',
    inProcess('typeid-js', () => () => typeidUnboxed('user')),
  ),
  ulid: uuidAs(
    'ulid',
    undefined,
    inProcess('ulid, monotonic', () => monotonicFactory()),
  ),
};
