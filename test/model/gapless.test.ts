// Transactions of several apps draw gapless numbers at once, with any options, and commit or roll back.
import { GeneratedId } from '../../lib/entities/generated-id.decorator.js';
import { useRedis } from '../support/use-redis.js';
import { Database, Transaction } from './database.js';
import { type App, seeds, Site } from './site.js';

/** Two patterns clash if they begin with the same letter. */
const OF_TAG = ['S{seq}', 'S{seq}', 'S1{seq}', 'A{seq}', 'B1{seq}', 'Y{yy}-{seq}'];
const OF_SERIES = ['A{seq}', 'A1{seq}', 'B{seq}', 'B1{seq}', 'S1{seq}', 'Y{yy}-{seq}', 'Y{yy}-1{seq}'];
/** After one of these, the caller may go on and commit. */
const REFUSALS = ['INVALID_ARGUMENT', 'INVALID_SERIES', 'COUNTER_EXHAUSTED', 'NOT_READY'];
const FAILURES = ['DEADLOCK', 'ENDED', 'STATE_MISMATCH', 'LEDGER_UNAVAILABLE'];
const TODAY = '2030-06-01';

type Deployed = App & { pattern: string };
type Options = { scope: string; date?: string; series?: { pattern: string; start?: number } };
/** One number, or with `isRaise` all up to it. */
type Entry = Options & { pattern: string; year: string; sequence: number; isRaise?: boolean };

class Invoice {
  @GeneratedId('t', {
    scope: (one) => one.scope,
    date: (one) => one.date,
    series: (one) => one.series ?? null,
  })
  number!: string;
}

const redis = useRedis();
let site: Site;
afterEach(() => site.close());

const print = ({ pattern, year }: Entry, sequence: number) =>
  pattern.replace('{yy}', year).replace('{seq}', `${sequence}`);

/** Plays one schedule. `calls` has what each call of a committed transaction got, in the order of the commits. */
async function play(seed: number) {
  site = new Site(redis, seed, seed % 3 === 0 ? 1 : 0);
  const { time, random, pick } = site;
  const database = new Database(site);
  const [apps, work, problems] = [[] as Deployed[], [] as unknown[], [] as string[]];
  const calls: Entry[][] = [];
  const [chronological, maxLength] = [random() < 0.4, pick([undefined, undefined, 3, 6])];
  const [heldUp, withSeries] = [pick([0, 0.05, 0.3]), pick([0, 0.3, 0.8])];
  const sleep = (app: App, ms: number) => new Promise<void>((resolve) => site.world.later(app, ms, resolve));
  site.world.delayMs = () => random() * 3;
  database.readsRepeat = random() < 0.3;
  database.ownDelayMs = (app) => (app.ids && random() < heldUp ? 250 + random() * 500 : random() * 3);
  // Where statements are held up, an earlier call has noted that the tag has series.
  if (heldUp && withSeries) database.rows.set('["idgen",null,"pin","t","series"]', 1n);
  let step = 0;

  const deploy = () => {
    const app = { pattern: pick(OF_TAG.filter((pattern) => maxLength !== 3 || pattern[0] !== 'Y')) };
    const t = { strategy: 'serial', gapless: true, timeZone: 'UTC', chronological, maxLength, ...app };
    apps.push(app);
    const booting = site.boot(app, { ledger: database.ledgerOf(app), generators: { t } });
    work.push(booting.catch((error) => error.code === 'STATE_MISMATCH' || problems.push(`${error}`)));
  };
  const dateNow = () => pick(['2029-12-31', `2030-05-${10 + Math.floor(step / 6 + random() * 3)}`]);
  const optionsNow = (): Options => ({
    scope: `${Math.floor(step / 15 + random() * 2)}`,
    date: random() < 0.7 ? dateNow() : undefined,
    series: random() < withSeries ? { pattern: pick(OF_SERIES), start: pick([1, 1, 5, 98]) } : undefined,
  });
  const entryOf = (app: Deployed, options: Options, sequence: number): Entry => {
    const pattern = options.series?.pattern ?? app.pattern;
    return {
      ...options,
      pattern,
      year: pattern[0] === 'Y' ? (options.date ?? TODAY).slice(2, 4) : '',
      sequence,
    };
  };
  const read = (app: Deployed, options: Options, text: string) => {
    const entry = entryOf(
      app,
      options,
      +app.ids!.parseSerial(text, 't', { series: options.series }).sequence,
    );
    if (print(entry, entry.sequence) !== text || text.length > (maxLength ?? Infinity))
      problems.push(`text: ${text}`);
    return entry;
  };

  type Call = (app: Deployed, transaction: Transaction) => Promise<Entry[]>;
  const next: Call = async (app, transaction, options = optionsNow()) => [
    read(app, options, await app.ids!.next('t', { ...options, transaction })),
  ];
  const nextMany: Call = async (app, transaction, options = optionsNow()) =>
    (await app.ids!.nextMany('t', 3, { ...options, transaction })).map((text) => read(app, options, text));
  const assign: Call = async (app, transaction) => {
    const all = [0, 1, 2].map(() => ({
      ...optionsNow(),
      date: dateNow(),
      ...(maxLength && { series: undefined }),
    }));
    const invoices = all.map((options) => Object.assign(new Invoice(), options));
    await app.ids!.assign(invoices, undefined, { transaction });
    return invoices.map(({ number }, at) => read(app, all[at], number));
  };
  const raise: Call = async (app, transaction, options = optionsNow()) => {
    const used = pick([2, 9, 99]);
    await app.ids!.raise('t', used, { ...options, transaction });
    return [{ ...entryOf(app, options, used), isRaise: true }];
  };

  /** What the transaction has made of the counters' rows. */
  const counted = ({ writes }: Transaction) =>
    `${[...writes].filter(([name]) => name.startsWith('["idgen","t"'))}`;
  const transact = async (app: Deployed) => {
    const [transaction, got] = [new Transaction(), [] as Entry[][]];
    let how: 'commit' | 'rollback' = random() < 0.7 ? 'commit' : 'rollback';
    for (let left = database.readsRepeat ? 1 : pick([1, 1, 2, 3]); left > 0; left--) {
      const before = counted(transaction);
      const group =
        !database.readsRepeat && random() < 0.15
          ? [next, nextMany]
          : [pick([next, next, nextMany, assign, raise])];
      const results = await Promise.allSettled(group.map((call) => call(app, transaction)));
      const entries = results.flatMap((result) => (result.status === 'fulfilled' ? result.value : []));
      const errors = results.flatMap((result) => (result.status === 'rejected' ? result.reason : []));
      for (const error of errors)
        if (![...REFUSALS, ...FAILURES].includes(error.code)) problems.push(`${error}`);
      if (errors.some(({ code }) => !REFUSALS.includes(code))) return database.end(transaction, 'rollback');
      if (!transaction.isOpen) return void problems.push(`a refusal hid a deadlock: ${errors[0]}`);
      if (entries.length === 0 && counted(transaction) !== before) {
        problems.push(`a refused call took a number in ${group[0].name}: ${errors.map(({ code }) => code)}`);
        how = 'rollback';
      }
      got.push(entries.sort((a, b) => a.sequence - b.sequence));
      await sleep(app, pick([0, 1, 10, 10, 400]));
    }
    database.end(transaction, how);
    if (how === 'commit') calls.push(...got);
  };

  for (; step < 60; step++) {
    if (step < 2 || random() < 0.08) deploy();
    for (const app of apps.filter(site.isAwake))
      if (random() < 0.5) work.push(site.as(app, () => transact(app)));
    if (random() < 0.05) site.pause(pick(apps), pick([30, 700]));
    await time.run(random() < 0.7 ? random() * 20 : random() * 600);
  }
  await time.finish(Promise.all(work), 600_000);
  database.ownDelayMs = () => 1;
  return { apps: apps.filter(({ ids }) => ids), calls, problems, chronological };
}

it.each(seeds(6))('leaves no repeat and no gap, with seed %i', async (seed) => {
  const { apps, calls, problems, chronological } = await play(seed);
  const counters = new Map<string, { high: number; day: string }>();
  const scopes = new Map<string, { texts: string[]; patterns: Set<string> }>();

  for (const entries of calls) {
    for (const entry of entries) {
      const { scope, year, sequence, date, isRaise } = entry;
      const name = `scope ${scope}, year '${year}'`;
      const { high, day } = counters.get(name) ?? { high: 0, day: '' };
      // Of the series that begin a counter in one call, any may give its start.
      const starts = entries.map(({ series }) => series?.start ?? 1);
      const expected = high > 0 ? [high + 1] : starts;
      if (!isRaise && !expected.includes(sequence))
        problems.push(`gap: ${sequence} after ${high} in ${name}`);
      if (chronological && !isRaise && date && date < day)
        problems.push(`date: ${date} after ${day} in ${name}`);
      const numbered = date ?? (isRaise ? '' : TODAY);
      counters.set(name, { high: Math.max(high, sequence), day: numbered > day ? numbered : day });

      if (!scopes.has(scope)) scopes.set(scope, { texts: [], patterns: new Set() });
      const { texts, patterns } = scopes.get(scope)!;
      // A `raise` stands for the import of the numbers up to it.
      const first = !isRaise ? sequence : expected[0] <= sequence || high > 0 ? expected[0] : 1;
      for (let one = first; one <= sequence; one++) texts.push(print(entry, one));
      patterns.add(entry.pattern);
    }
  }

  for (const [scope, { texts, patterns }] of scopes) {
    if (new Set(texts).size < texts.length) problems.push(`repeat in scope ${scope}`);
    if (new Set([...patterns].map((pattern) => pattern[0])).size < patterns.size)
      problems.push(`clash in scope ${scope}: ${[...patterns]}`);
    const clashes = (pattern: string) =>
      apps.some((app) => app.pattern[0] === pattern[0] && app.pattern !== pattern);
    if ([...patterns].some(clashes)) continue;
    const [app, series] = [site.pick(apps), { pattern: [...patterns].at(-1) }];
    const report = await site.time.finish(site.as(app, () => app.ids!.audit('t', texts, { scope, series })));
    if (Object.values(report).flat().length > 0)
      problems.push(`audit of scope ${scope} (${[...patterns]}): ${JSON.stringify(report)}`);
  }
  expect(problems).toEqual([]);
  expect(calls.flat().length).toBeGreaterThan(5);
});
