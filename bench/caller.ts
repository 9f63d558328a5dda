// A process that makes calls when told to: as one app of several, or as the client of an app.
import { once } from 'node:events';
import { Agent, get, type IncomingMessage } from 'node:http';
import { text } from 'node:stream/consumers';
import { Redis } from 'ioredis';
import { createIdGen } from 'nestjs-idgen/core';
import { sqlLedger } from 'nestjs-idgen/sql';
import { Pool } from 'pg';
import { baselineClient } from '../scripts/baseline.js';
import { runAsync, type Load } from './loops.js';
import { STRATEGIES } from './strategies.js';
import { upsert } from './upsert.js';

export interface Order extends Omit<Load, 'stride'> {
  call: keyof typeof CALLS;
  url?: string;
}

const [redis = '', postgres = ''] = process.argv.slice(2);
const { ordered, counter } = STRATEGIES;
const ids = await createIdGen({ redis, ledger: sqlLedger(postgres), generators: { ordered, counter } });
const baseline = baselineClient(new Redis(redis, { enableAutoPipelining: true }));
const pool = new Pool({ connectionString: postgres });
const agent = new Agent({ keepAlive: true });

const CALLS = {
  ordered: () => ids.next('ordered'),
  counter: () => ids.next('counter'),
  script: () => baseline.next(),
  upsert: () => upsert(pool, 'plain'),
  async get(url: string) {
    const [response] = (await once(get(url, { agent }), 'response')) as [IncomingMessage];
    const body = await text(response);
    if (response.statusCode !== 200) throw new Error(`GET ${url} gave ${response.statusCode}: ${body}`);
    return body;
  },
};

process.on('message', ({ call, url = '', ...load }: Order) => {
  void runAsync(() => CALLS[call](url), { ...load, stride: 7 }).then(({ ids, elapsedMs }) =>
    process.send?.((1000 * ids) / elapsedMs),
  );
});
process.once('disconnect', () => process.exit());
process.send?.(0);
