import { randomUUID } from 'node:crypto';
import { inspect } from 'node:util';
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, jest, test } from '@jest/globals';
import { mongo } from 'mongoose';
import { mongoLedger, type MongoLedger } from 'nestjs-idgen/mongo';
import { startMongo, type DatabaseServer } from '../../scripts/servers/index.js';
import { TcpProxy } from '../../scripts/servers/proxy.js';
import { bootApp } from '../support/app.js';
import { ignoreStalls } from '../support/deadlines.js';
import { loadReleased } from '../support/released.js';
import { useRedis } from '../support/use-redis.js';
import { expectToTile, ledgerContract, READ, TEN } from './contract.js';
import { PASSWORD } from './databases.js';
import { expectFailure } from './failure.js';
import { transactionContract, UNDO, undone } from './transaction-contract.js';

const redis = useRedis();
let server: DatabaseServer, client: mongo.MongoClient, db: mongo.Db, ledger: MongoLedger;
const clients: mongo.MongoClient[] = [];
const open = (url = server.url, options: mongo.MongoClientOptions = {}) =>
  clients[clients.push(new mongo.MongoClient(url, options)) - 1];

beforeAll(async () => {
  server = await startMongo({ replicaSet: true });
  client = await open(server.url, { monitorCommands: true }).connect();
});
beforeEach(async () => {
  db = client.db(randomUUID());
  await (ledger = mongoLedger(db)).reserve('proof', TEN);
});
afterEach(() => void jest.restoreAllMocks());
afterAll(async () => {
  await Promise.all(clients.map((one) => one.close()));
  await server.stop();
});

const rows = () => db.collection<any>('idgen_ledger');
const decimal = (value: bigint | string) => mongo.Decimal128.fromString(String(value));
const failure = (action: () => unknown, code) => expectFailure(action, code, PASSWORD);
const transact = (work: (session: any) => Promise<any>, on = client) =>
  on.withSession((session) => session.withTransaction(work));
const draw = (transaction: unknown, ...names: string[]) =>
  ledger.reserveIn(
    transaction,
    names.map((name) => ({ name, floor: 0n, size: 1n })),
    'proof',
  );

async function commandsOf(on: mongo.MongoClient, work: () => Promise<unknown>) {
  const commands: any[] = [];
  const note = ({ command }) => commands.push(command);
  on.on('commandStarted', note);
  await work().finally(() => on.off('commandStarted', note));
  return commands;
}

describe('the contract of a ledger', () => ledgerContract(() => ledger));

test('gives the numbers of a write whose reply was lost, which the driver sends again', async () => {
  const proxy = await TcpProxy.start(server.port);
  const through = open(`mongodb://${proxy.host}:${proxy.port}`, { directConnection: true });
  const far = mongoLedger(through.db(db.databaseName));
  await far.open();
  let replies = 0;
  proxy.losesReply = (reply) => reply.includes('lastErrorObject') && replies++ === 0;
  try {
    expect([await far.reserve('proof', TEN), replies]).toEqual([20n, 2]);
  } finally {
    await through.close();
    await proxy.stop();
  }
});

describe('the contract of transactions', () => {
  /** With a size of 1, all transactions take turns in one session. */
  async function connect(_: unknown, size?: number) {
    const session = client.startSession();
    let last: Promise<unknown> = Promise.resolve();
    const inTurn = (work) => {
      const run = () => session.withTransaction(work);
      return (last = last.then(run, run));
    };
    return { transact: size === 1 ? inTurn : transact, outside: [session, client, db, {}] };
  }
  const context = {
    db: { ledger: () => mongoLedger(db) },
    connect,
    draw,
    get ledger() {
      return ledger;
    },
  };
  transactionContract(context as any, undefined as any);
});

describe('in a transaction', () => {
  test.each([0n, 1n])(
    'a size of 0 locks a row at %d, and the other gets an error that it retries',
    async (high) => {
      await ledger.reserve('a', { floor: high, size: 0n });
      const lock = (session: unknown) => ledger.reserveIn(session, [{ name: 'a', ...READ }], 'proof');
      await transact(async (holder) => {
        expect(await lock(holder)).toEqual([high]);
        await client.withSession(async (other) => {
          other.startTransaction();
          const error = await lock(other).catch((error) => error);
          expect(error).toBeInstanceOf(mongo.MongoServerError);
          expect(error.errorLabels).toEqual(['TransientTransactionError']);
        });
      });
    },
  );

  test.each(['no transaction', 'the next transaction'])(
    'a write that the driver sends late, in %s, takes nothing',
    async (when) => {
      const { findOneAndUpdate } = mongo.Collection.prototype;
      await client.withSession(async (session) => {
        jest.spyOn(mongo.Collection.prototype, 'findOneAndUpdate').mockImplementationOnce(async function (
          this: unknown,
          ...args: unknown[]
        ) {
          await session.abortTransaction();
          if (when !== 'no transaction') session.startTransaction();
          return Reflect.apply(findOneAndUpdate, this, args);
        });
        session.startTransaction();
        await failure(() => draw(session, 'proof'), 'INVALID_ARGUMENT');
        if (session.inTransaction()) await session.commitTransaction();
      });
      expect(await ledger.reserve('proof', READ)).toBe(10n);
    },
  );

  test("refuses another client's session, and another ledger", async () => {
    const refusal = async (on = client) =>
      (await failure(() => transact((session) => draw(session, 'a'), on), 'STATE_MISMATCH')).message;
    expect(await refusal(open())).toContain("another MongoClient's");
    await rows().deleteOne({ _id: 'proof' });
    expect(await refusal()).toContain('another ledger');
    expect(await ledger.reserve('a', READ)).toBe(0n);
  });

  test('refuses a driver that does not tell its transactions apart', async () => {
    await failure(() => draw({ client, inTransaction: () => true }, 'a'), 'INVALID_OPTIONS');
  });

  test('a held row holds up only those who write it, and not for long', async () => {
    ignoreStalls();
    const hasty = mongoLedger(db, { timeoutMs: 2000 });
    await undone(
      transact(async (session) => {
        await draw(session, 'a', 'proof');
        const locked = ['a', 'proof'].map((name) =>
          failure(() => hasty.reserve(name, TEN), 'LEDGER_UNAVAILABLE'),
        );
        expect(await Promise.all([hasty.reserve('b', TEN), hasty.reserve('a', READ)])).toEqual([10n, 0n]);
        for (const { facts } of await Promise.all(locked)) expect(facts.locked).toBe(true);
        throw UNDO;
      }),
    );
    expect(await hasty.reserve('proof', TEN)).toBe(20n);
  });
});

test('ledgers that boot together share a row, and the calls of each share a command', async () => {
  const fresh = client.db(randomUUID());
  const all = [1, 2, 3].map(() => mongoLedger(fresh));
  const commands = await commandsOf(client, async () => {
    const calls = Array.from({ length: 300 }, (_, i) => all[i % 3].reserve('a', TEN));
    expectToTile((await Promise.all(calls)).map((high) => ({ high, size: 10n })));
  });
  expect(commands.filter(({ findAndModify }) => findAndModify).length).toBeLessThanOrEqual(6);
});

test("is durable and exact, and asks the primary, whatever the client's defaults are", async () => {
  const query = '?w=0&readPreference=secondaryPreferred&readConcernLevel=available&replicaSet=idgen';
  const careless = open(server.url + query, { monitorCommands: true });
  ledger = mongoLedger(careless.db(randomUUID(), { raw: true, promoteValues: false }));
  const high = 10n ** 20n - 1n;
  const commands = await commandsOf(careless, async () => {
    expect(await ledger.reserve('proof', { floor: high - 1n, size: 1n })).toBe(high);
    expect(await ledger.list('', { limit: 9 })).toEqual([{ name: 'proof', high }]);
    expect(Math.abs((await ledger.now()) - Date.now())).toBeLessThan(5000);
    await ledger.delete('a');
  });
  expect(commands.length).toBeGreaterThan(8);
  expect(commands.filter(({ $readPreference }) => $readPreference)).toEqual([]);
  for (const { find, update, findAndModify, delete: deletes, readConcern, writeConcern } of commands) {
    if (find) expect(readConcern).toEqual({ level: 'majority' });
    if (update ?? findAndModify ?? deletes) expect(writeConcern).toEqual({ w: 'majority', j: true });
  }
  await careless.withSession(async (session) => {
    session.startTransaction({ writeConcern: { w: 'majority' }, readConcern: { level: 'snapshot' } });
    expect(await draw(session, 'a')).toEqual([1n]);
  });
});

test('reads a page by the index, however many rows follow it', async () => {
  await rows().insertMany(Array.from({ length: 500 }, (_, i) => ({ _id: `a${i}`, high: decimal(1n) })));
  const [{ filter, sort, limit }] = await commandsOf(client, () =>
    ledger.list('a', { after: 'a2', limit: 5 }),
  );
  const { executionStats } = await rows().find(filter, { sort, limit }).explain('executionStats');
  expect(executionStats.totalKeysExamined).toBeLessThan(20);
  expect(await commandsOf(client, () => ledger.list('a', { limit: 400 }))).toHaveLength(1);
});

test('lists exactly the names of a prefix, at the edges of UTF-8 too', async () => {
  const characters = ['', '\0', '\x7f', '\x80', '\ud7ff', '\ue000', '\uffff', '\u{10000}', '\u{10ffff}'];
  const names = [...new Set(characters.flatMap((first) => characters.map((second) => first + second)))];
  await rows().insertMany(names.map((_id) => ({ _id, high: decimal(1n) })));
  const sorted = [...names, 'proof'].sort((a, b) => Buffer.compare(Buffer.from(a), Buffer.from(b)));
  for (const prefix of names) {
    const listed = await ledger.list(prefix, { limit: 999 });
    expect(listed.map(({ name }) => name)).toEqual(sorted.filter((name) => name.startsWith(prefix)));
  }
});

test('deletes the rows of a prefix, and no other', async () => {
  await Promise.all(['a', 'b', 'b.', 'b\u{10ffff}x', 'c'].map((name) => ledger.reserve(name, TEN)));
  await transact((session) => draw(session, 'a', 'c').then(() => ledger.delete('b')));
  expect((await ledger.list('', { limit: 9 })).map(({ name }) => name)).toEqual(['a', 'c', 'proof']);
  expect(await ledger.reserve('b', TEN)).toBe(10n);
});

test.each([
  [{ high: decimal(5n), format: 2 }, 'has format 2'],
  [{ high: decimal('-5'), format: 1 }, 'no whole number'],
  [{ high: decimal('5.5'), format: 1 }, 'no whole number'],
  [{ high: 1e17 }, 'no whole number'],
  [{ high: '5' }, 'no whole number'],
  [{ format: 1 }, 'no whole number'],
])('refuses the row %j, and leaves it', async (fields, reason) => {
  await rows().insertOne({ _id: 'a', ...fields });
  for (const call of [() => ledger.reserve('a', TEN), () => ledger.reserve('a', READ)])
    expect((await failure(call, 'STATE_MISMATCH')).message).toContain(reason);
  await transact((session) => failure(() => draw(session, 'a'), 'STATE_MISMATCH'));
  expect(await rows().findOne({ _id: 'a' })).toEqual({ _id: 'a', ...fields });
});

describe.each(['drop', 'deleteMany'] as const)('after %s', (lose) => {
  test('nothing starts again, until the guard is dropped too', async () => {
    await rows()[lose]();
    const calls = [
      () => ledger.reserve('proof', TEN),
      () => ledger.reserve('proof', READ),
      () => ledger.list('', { limit: 1 }),
      () => transact((session) => draw(session, 'a')),
      () => mongoLedger(db).open(),
      () => mongoLedger(db).check(),
    ];
    for (const call of calls) expect((await failure(call, 'STATE_MISMATCH')).message).toContain('dropped');
    await db.dropCollection('idgen_ledger_guard');
    expect(await mongoLedger(db).reserve('proof', TEN)).toBe(10n);
  });

  test('a disposable ledger starts again', async () => {
    ledger = mongoLedger((db = client.db(randomUUID())), { disposable: 'true' });
    for (let round = 0; round < 2; round++) {
      expect(await transact((session) => draw(session, 'a'))).toEqual([1n]);
      await rows()[lose]();
      expect(await ledger.reserve('a', TEN)).toBe(10n);
      await rows()[lose]();
    }
  });
});

test('a first boot that fails between its two guards is not taken for a dropped collection', async () => {
  const [fresh, { updateOne }] = [client.db(randomUUID()), mongo.Collection.prototype];
  jest
    .spyOn(mongo.Collection.prototype, 'updateOne')
    .mockImplementationOnce(updateOne)
    .mockRejectedValueOnce(new Error('cut'));
  await failure(() => mongoLedger(fresh).open(), 'LEDGER_UNAVAILABLE');
  expect(await mongoLedger(fresh).reserve('a', TEN)).toBe(10n);
});

test('check and place create nothing, and a place outlasts its database', async () => {
  const fresh = client.db(randomUUID());
  const others = [mongoLedger(fresh), mongoLedger(db, { collection: ' other ' })];
  const places = await Promise.all([ledger, ...others].map((one) => one.place()));
  expect(new Set(places).size).toBe(3);
  expect(await Promise.all([ledger.check(), others[0].check()])).toEqual([
    { exists: true },
    { exists: false },
  ]);
  expect(await fresh.listCollections().toArray()).toEqual([]);
  await db.dropDatabase();
  expect(await mongoLedger(open().db(db.databaseName)).place()).toBe(places[0]);
});

test('refuses what is not a Db, a wrong option, and a collection that ignores case or loses rows', async () => {
  for (const given of [undefined, client, rows(), `mongodb://app:${PASSWORD}@127.0.0.1/shop`])
    await failure(() => mongoLedger(given as any), 'INVALID_OPTIONS');
  await failure(() => mongoLedger(db, { collection: 'a$b' }), 'INVALID_OPTIONS');
  await failure(() => ledger.reserve('a', { floor: 0n, size: -1n }), 'INVALID_ARGUMENT');
  const unsafe = {
    loose: { collation: { locale: 'en', strength: 2 } },
    capped: { capped: true, size: 4096 },
    expiring: { clusteredIndex: { key: { _id: 1 }, unique: true }, expireAfterSeconds: 60 },
    view: { viewOn: 'idgen_ledger', pipeline: [] },
  };
  for (const [collection, options] of Object.entries(unsafe)) {
    await db.createCollection(collection, options);
    await failure(() => mongoLedger(db, { collection }).open(), 'STATE_MISMATCH');
  }
});

test("shows no password that the driver's error holds", async () => {
  const guarded = open(server.url, { auth: { username: 'app', password: PASSWORD } });
  jest.spyOn(mongo.Db.prototype, 'command').mockRejectedValue(new Error(`No login with ${PASSWORD}`));
  await failure(() => mongoLedger(guarded.db()).now(), 'LEDGER_UNAVAILABLE');
});

test('a replica set of the same name with other members is another place', async () => {
  const place = await ledger.place();
  const hello = await db.command({ hello: 1 });
  jest.spyOn(db, 'command').mockResolvedValueOnce({ ...hello, hosts: ['127.0.0.1:1'] });
  expect([(await ledger.place()) === place, (await ledger.place()) === place]).toEqual([false, true]);
});

test('a single server with passwords: rights, refusals, and a crash', async () => {
  const single = await startMongo({ auth: true });
  try {
    const as = (user: string, password = PASSWORD) =>
      open(single.url, { auth: { username: user, password }, authSource: 'admin' });
    const create = (by: mongo.MongoClient, createUser: string, role: string, db = 'idgen') =>
      by.db('admin').command({ createUser, pwd: PASSWORD, roles: [{ role, db }] });
    await create(open(single.url), 'root', 'root', 'admin');
    await Promise.all([create(as('root'), 'app', 'readWrite'), create(as('root'), 'guest', 'read')]);
    const app = as('app');
    ignoreStalls();
    ledger = mongoLedger(app.db(), { timeoutMs: 2000 });
    expect(await ledger.reserve('proof', TEN)).toBe(10n);
    expect(await ledger.place()).toMatch(/^\w{32}$/);
    expect(inspect(ledger, { depth: null, showHidden: true })).not.toContain(PASSWORD);
    await failure(() => mongoLedger(as('guest').db()).check(), 'PERMISSION_DENIED');
    await failure(() => mongoLedger(as('app', `${PASSWORD}!`).db()).open(), 'AUTH_FAILED');
    const { message } = await failure(
      () => transact((session) => draw(session, 'a'), app),
      'INVALID_OPTIONS',
    );
    expect(message).toContain('replica set');

    await single.kill();
    await failure(() => ledger.reserve('b', TEN), 'LEDGER_UNAVAILABLE');
    await single.restart();
    await app.db().command({ ping: 1 });
    expect(await ledger.reserve('proof', TEN)).toBe(20n);
  } finally {
    await single.stop();
  }
});

describe('in an app', () => {
  const serial = { strategy: 'serial', pattern: 'INV-{seq}' };
  const counters = { ticket: { strategy: 'counter' }, row: { strategy: 'segment' }, invoice: serial };

  async function run(options: object, work: (ids: any) => Promise<any>, build?: any) {
    const { ids, close } = await bootApp({ ledger: mongoLedger(db), ...options } as any, {}, build);
    return work(ids).finally(close);
  }

  test('serves every strategy, with no Redis', async () => {
    const generators = {
      ...counters,
      ordered: { strategy: 'ordered' },
      snowflake: { strategy: 'snowflake' },
      timestamp: { strategy: 'timestamp' },
      uuid: { strategy: 'uuid' },
      code: { strategy: 'code', key: 'k'.repeat(16) + '0123456789abcdef' },
    };
    const take = (ids) => Promise.all(Object.keys(generators).map((tag) => ids.nextMany(tag, 50)));
    const [first, second] = [await run({ generators }, take), await run({ generators }, take)];
    first.forEach((made, at) => expect(new Set([...made, ...second[at]]).size).toBe(100));
    expect([second[0][0], second[2][0]]).toEqual(['51', 'INV-51']);
  });

  test('gives each tenant its own gapless series, and forgets one', async () => {
    await run({ generators: { invoice: { ...serial, gapless: true } } }, async (ids) => {
      const next = (scope: string, pattern: string) =>
        transact((transaction) => ids.next('invoice', { scope, series: { pattern }, transaction }));
      const made = await Promise.all(['a', 'a', 'a', 'b'].map((scope) => next(scope, 'A-{seq}')));
      expect(made.sort()).toEqual(['A-1', 'A-1', 'A-2', 'A-3']);
      expect(await next('a', 'B-{seq}')).toBe('B-4');
      await expect(next('a', 'A-1{seq}')).rejects.toMatchObject({ code: 'INVALID_SERIES' });
      await ids.forget('invoice', { scope: 'a' });
      expect([await next('a', 'A-{seq}'), await next('b', 'A-{seq}')]).toEqual(['A-1', 'A-2']);
    });
  });

  test('keeps concurrent gapless calls in the order of their days, and takes no number for a refused one', async () => {
    const dated = { pattern: '{yyMMdd}-{seq}', reset: 'never', timeZone: 'UTC', maxLength: 8 };
    await run(
      { generators: { t: { ...serial, ...dated, gapless: true, chronological: true } } },
      async (ids) => {
        // A refused call's transaction commits.
        const next = (day: number) =>
          transact((transaction) =>
            ids
              .next('t', { date: `2027-03-0${day}`, transaction })
              .catch((error) => (error.name === 'IdGenError' ? [] : Promise.reject(error))),
          );
        const made = [];
        for (const days of [[2, 1, 3, 2], [1, 4, 3, 4], Array(8).fill(5)])
          made.push(...(await Promise.all(days.map(next))).flat());
        expect(
          made
            .sort()
            .map((text) => text.at(-1))
            .join(''),
        ).toBe('123456789');
        expect((await ids.counters('t')).counters).toMatchObject([{ next: '10' }]);
      },
    );
  });

  test("goes on from the rows that 0.2.0 stored with its manual's ledger", async () => {
    const recipe = {
      async reserve(_id: string, { floor, size }) {
        const row = await db
          .collection<any>('marks')
          .findOneAndUpdate(
            { _id },
            [{ $set: { high: { $add: [{ $max: ['$high', decimal(floor)] }, decimal(size)] } } }],
            { upsert: true, returnDocument: 'after' },
          );
        return BigInt(row.high.toString());
      },
    };
    const options = {
      redis: redis.server.url,
      generators: { ...counters, big: { strategy: 'counter', start: 2n ** 62n } },
    };
    const calls = [['ticket'], ['ticket', { scope: 'café' }], ['row'], ['invoice'], ['big']];
    const take = async (ids) =>
      (await Promise.all(calls.map((call) => ids.next(...call)))).map((id) => BigInt(id.replace('INV-', '')));
    const old = await run({ ...options, ledger: recipe }, take, await loadReleased('bfb3c43'));
    const stored = await db.collection<any>('marks').find().sort('_id').toArray();

    ledger = mongoLedger(db, { collection: 'marks' });
    expect(await ledger.list('', { limit: 99 })).toEqual(
      stored
        .map(({ _id, high }) => ({ name: _id, high: BigInt(high.toString()) }))
        .filter(({ high }) => high),
    );
    // With the old Redis, and with none: the rows alone must carry the counters.
    let last = old;
    for (const stores of [options, { generators: options.generators }]) {
      const next = await run({ ...stores, ledger }, take);
      next.forEach((number, at) => expect(number).toBeGreaterThan(last[at]));
      last = next;
    }
  });
});
