// MongoDB as the only store, while its primary steps down and crashes.
import { mongo } from 'mongoose';
import { mongoLedger } from '../../lib/ledger/mongo/index.js';
import { type DatabaseServer, startMongoMembers } from '../../scripts/servers/index.js';
import { bootApp } from '../support/app.js';
import { until } from '../support/wait.js';

const TAGS = ['key', 'ticket', 'invoice'];
/** In a transaction, the driver's errors stay its own. */
const EXPECTED = /^Mongo|^IdGenError (LEDGER_UNAVAILABLE|TIMEOUT):/;
const generators = {
  key: { strategy: 'ordered' },
  ticket: { strategy: 'counter' },
  invoice: { strategy: 'counter', gapless: true },
} as const;

let members: DatabaseServer[];
const cleanUps: (() => Promise<unknown>)[] = [];
beforeAll(async () => void (members = await startMongoMembers()));
afterAll(async () => {
  for (const cleanUp of cleanUps.reverse()) await cleanUp();
  await Promise.all(members.map((member) => member.stop()));
});

async function deploy() {
  const hosts = members.map(({ url }) => new URL(url).host);
  const client = await new mongo.MongoClient(`mongodb://${hosts}/idgen?replicaSet=idgen`).connect();
  cleanUps.push(() => client.close());
  const { ids, close } = await bootApp({ ledger: mongoLedger(client.db()), generators });
  cleanUps.push(close);
  const invoices = client.db().collection('invoices');
  const invoice = (session: mongo.ClientSession) =>
    session.withTransaction(async () => {
      const number = await ids.next('invoice', { transaction: session });
      await invoices.insertOne({ number: Number(number) }, { session });
      return number;
    });
  const next = (tag: string) => (tag === 'invoice' ? client.withSession(invoice) : ids.next(tag));
  return { next, invoices, admin: client.db('admin') };
}

it('repeats nothing, leaves no gap among gapless numbers, and resumes by itself', async () => {
  const apps = [await deploy(), await deploy()];
  const [{ admin, invoices }] = apps;
  const [issued, failures] = [[] as string[], new Set<string>()];
  let isOver = false;
  const callers = apps.flatMap(({ next }) =>
    TAGS.map((tag) => {
      const caller = { served: 0, done: Promise.resolve() };
      caller.done = (async () => {
        while (!isOver) {
          const id = await next(tag).catch(
            (error) => void failures.add(`${error.name} ${error.code}: ${error.message}`),
          );
          if (id) caller.served = issued.push(`${tag} ${id}`);
        }
      })();
      return caller;
    }),
  );
  const allServed = (from = issued.length + 20) =>
    until('every caller is served', () => callers.every(({ served }) => served > from));
  const primary = async () => (await admin.command({ hello: 1 })).primary;
  const stepDown = () => admin.command({ replSetStepDown: 5, force: true, secondaryCatchUpPeriodSecs: 0 });
  const crash = (host: string) => members.find(({ url }) => url.includes(host))!.kill();

  try {
    await allServed();
    for (const fault of [stepDown, crash]) {
      const before = await primary();
      await fault(before);
      await until('another member is the primary', async () => (await primary()) !== before);
      await allServed();
    }
  } finally {
    isOver = true;
    await Promise.all(callers.map(({ done }) => done));
  }

  expect(new Set(issued).size).toBe(issued.length);
  expect([...failures].filter((failure) => !EXPECTED.test(failure))).toEqual([]);
  const stored = (await invoices.find().sort('number').toArray()).map(({ number }) => number);
  expect(stored).toEqual(stored.map((_, at) => at + 1));
  expect(stored.length).toBeGreaterThanOrEqual(issued.filter((id) => id.startsWith('invoice')).length);
});
