// Several processes bill many tenants, each in its own series, in three databases at once.
import { isDeepStrictEqual } from 'node:util';
import fc from 'fast-check';
import { startMariaDb, startMongo, startPostgres } from '../../../scripts/servers/index.js';
import { emptyVerdict } from '../../support/history.js';
import { startAll, stopAll } from '../../support/parts.js';
import { until } from '../../support/wait.js';
import type { Outcome, Row } from '../row.js';
import { type Books, type Erasure, type Invoice, openBooks, type Request } from './books.js';
import { check, FIRST_MS, LAST_MS, placeOf, readNumber, seriesOf } from './tenants.js';
import { Workers } from './workers.js';

export interface Size {
  tenants: number;
  /** In each database. */
  drafts: number;
  kills: number;
}

const DATABASES = ['PostgreSQL', 'MariaDB', 'MongoDB'];
const [PROCESSES, DRAFTS_AT_ONCE, AUDITS_AT_ONCE] = [3, 6, 4];
const WORTH_RETRYING = ['LEDGER_UNAVAILABLE', 'STORE_UNAVAILABLE', 'TIMEOUT'];
const [MAX_TRIES, LIMIT_MS] = [5, 600_000];
/** So many get a fifth of the drafts, so that their requests meet. */
const BUSY_TENANTS = 4;
/** These leave, one after another. Their names begin those of others, as 1 begins 10 and 100. */
const LEAVERS = [1, 10, 19, 100, 199];

const oneIn = (odds: number) => fc.nat(odds - 1).map((roll) => roll === 0);

/** What becomes of each draft. Their dates rise. */
function plan({ tenants, drafts }: Size, seed: number) {
  const step = fc.record({
    isBusy: oneIn(5),
    staysDraft: oneIn(20),
    edits: oneIn(6),
    triesOldText: oneIn(10),
    rollsBack: oneIn(4),
    damage: fc.nat(19).map((roll) => (['delete', 'copy'] as const)[roll]),
  });
  const leavers = LEAVERS.filter((tenant) => 10 * tenant < tenants);
  const leavesAt = (at: number) => Math.round(drafts * (0.6 + (0.3 * at) / leavers.length));
  let turn = 0;
  return fc.sample(fc.noBias(step), { seed, numRuns: drafts }).map((step, id) => {
    const tenant = step.isBusy ? id % BUSY_TENANTS : turn++ % tenants;
    const time = Math.round(FIRST_MS + ((LAST_MS - FIRST_MS) * id) / drafts);
    const leaver: number | undefined = leavers.find((_, at) => leavesAt(at) === id);
    return { ...step, leaver, invoice: { id, tenant, time, number: null } };
  });
}

type Step = ReturnType<typeof plan>[number];

async function forEach<T>(items: T[], atOnce: number, work: (item: T) => Promise<unknown>) {
  const queue = items.values();
  const take = async () => {
    for (const item of queue) await work(item);
  };
  await Promise.all(Array.from({ length: atOnce }, take));
}

/** One database's tenants. */
class Billing {
  readonly verdict = emptyVerdict();
  done = 0;
  private refusals = 0;
  private erased = 0;
  private readonly edits = new Map<number, number>();
  /** A number of each tenant that is known to be stored. */
  private readonly issued = new Map<number, string>();
  /** The work on each tenant's drafts, which ends before the tenant is erased. */
  private readonly work = new Map<number, Promise<unknown>>();
  private readonly gone = new Set<number>();
  /** What the requests for each invoice were told. */
  private readonly told = new Map<number, (string | null | undefined)[]>();

  constructor(
    private readonly name: string,
    private readonly url: string,
    private readonly books: Books,
    private readonly steps: Step[],
  ) {}

  async prepare() {
    await this.books.create();
    await this.books.insert(this.steps.map(({ invoice }) => invoice));
  }

  bill(workers: Workers) {
    return forEach(this.steps, DRAFTS_AT_ONCE, async (step) => {
      const { tenant } = step.invoice;
      this.done++;
      if (step.leaver !== undefined) await this.erase(workers, step.leaver);
      if (this.gone.has(tenant)) return;
      const billing = this.billOne(workers, step);
      this.work.set(tenant, Promise.all([this.work.get(tenant), billing]));
      await billing;
    });
  }

  private async ask(workers: Workers, request: Request | Erasure) {
    for (let tries = 1; ; tries++) {
      const answer = await workers.ask(this.url, request);
      if (!answer.error || !WORTH_RETRYING.includes(answer.error.code) || tries === MAX_TRIES) return answer;
      this.verdict.errors[answer.error.code] = (this.verdict.errors[answer.error.code] ?? 0) + 1;
    }
  }

  /** The other tenants' requests go on meanwhile. */
  private async erase(workers: Workers, leaver: number) {
    this.gone.add(leaver);
    await this.work.get(leaver);
    const isKnown = async () =>
      (await this.books.ledgerNames()).some((name) => name.includes(`"invoice","${leaver}"`));
    if (await isKnown()) this.erased++;
    const { error } = await this.ask(workers, { leaver });
    if (error) this.defect(`forget failed with ${error.code}: ${error.message}`);
    else if (await isKnown()) this.defect(`the ledger still knows tenant ${leaver}`);
  }

  private async billOne(workers: Workers, { invoice, ...step }: Step) {
    const { id, tenant } = invoice;
    const ask = (series: object, rollsBack = false) => this.ask(workers, { invoice, series, rollsBack });
    const finalise = async (rollsBack = false) => {
      const { number, error } = await ask(this.seriesOf(tenant), rollsBack);
      if (error) this.defect(`a request failed with ${error.code}: ${error.message}`);
      return number;
    };
    const old = step.triesOldText && this.issued.get(tenant);
    // With its date as plain text, the pattern would count from 1 again.
    if (old && !old.includes('/R/')) {
      const { error } = await ask({ pattern: old.replace(/\d+$/, '{seq}') });
      if (error?.code === 'INVALID_SERIES') this.refusals++;
      else this.defect(`a pattern that can print ${old} again was not refused`);
    }
    if (step.rollsBack) await finalise(true);
    if (step.staysDraft) return;
    // Two processes get the draft at once, and an edit can fall between them.
    const first = finalise();
    if (step.edits) this.edits.set(tenant, ((this.edits.get(tenant) ?? 0) + 1) % 100);
    const numbers = await Promise.all([first, finalise()]);
    this.told.set(id, numbers);
    if (numbers[0]) this.issued.set(tenant, numbers[0]);
  }

  async judge(): Promise<string> {
    const { books, verdict } = this;
    const staying = async () => (await books.all()).filter(({ tenant }) => !this.gone.has(tenant));
    const invoices = await staying();
    for (const { id, number } of invoices) {
      const told = this.told.get(id) ?? [null];
      if (told.some((other) => other !== number))
        this.defect(`invoice ${id} has ${number}, and was told ${told}`);
    }
    const found = check(invoices);
    const numbered = invoices.filter(({ number }) => number !== null);
    Object.assign(verdict, {
      ids: numbered.length,
      repeats: found.repeated.length,
      gaps: found.missing.length,
    });
    for (const kind of ['repeated', 'missing', 'misplaced'] as const)
      if (found[kind].length > 0) this.defect(`${kind}: ${found[kind].slice(0, 5).join(', ')}`);
    await this.compareAudit(invoices, found);

    const [deleted, copied] = ['delete', 'copy'].map((kind) =>
      numbered.filter(({ id }) => this.steps[id].damage === kind),
    );
    await books.delete(deleted);
    await books.insert(copied.map((invoice) => ({ ...invoice, id: invoice.id + this.steps.length })));
    const damaged = await staying();
    const damage = check(damaged, found.lengths);
    if (
      damage.missing.length < deleted.length ||
      damage.repeated.length < copied.length ||
      this.refusals === 0 ||
      this.erased === 0
    )
      this.defect(
        'the check missed some damage, or nothing was refused or erased, so this run proves nothing',
      );
    await this.compareAudit(damaged, damage);
    const tenants = new Set(numbered.map(({ tenant }) => tenant)).size;
    return (
      `${this.name}: ${numbered.length} invoices of ${tenants} tenants in ${found.lengths.size} series and periods, ` +
      `${this.refusals} patterns refused, ${this.erased} tenants erased, ${deleted.length} rows deleted and ${copied.length} copied`
    );
  }

  private async compareAudit(invoices: Invoice[], expected: ReturnType<typeof check>) {
    const numbers = new Map(this.steps.map(({ invoice }) => [invoice.tenant, [] as string[]]));
    for (const tenant of this.gone) numbers.delete(tenant);
    for (const { tenant, number } of invoices) if (number) numbers.get(tenant)!.push(number);
    const found = { missing: [] as string[], repeated: [] as string[], misplaced: [] as string[] };
    await forEach([...numbers], AUDITS_AT_ONCE, async ([scope, own]) => {
      const report = await this.books.ids.audit('invoice', own, { scope, series: this.seriesOf(scope) });
      for (const [from, to] of report.missing.map(({ from, to }) => [from, to].map(readNumber)))
        for (let at = from.sequence; at <= to.sequence; at++) found.missing.push(placeOf(from.series, at));
      found.repeated.push(...report.repeated.map(readNumber).map((it) => placeOf(it.series, it.sequence)));
      found.misplaced.push(...report.foreign);
    });
    for (const kind of ['repeated', 'missing', 'misplaced'] as const) {
      if (isDeepStrictEqual(found[kind].sort(), expected[kind])) continue;
      this.defect(`audit finds ${found[kind].length} ${kind}, and the check ${expected[kind].length}`);
    }
  }

  private seriesOf(tenant: number) {
    return seriesOf(tenant, this.edits.get(tenant) ?? 0);
  }

  private defect(finding: string) {
    this.verdict.defects++;
    this.verdict.findings.push(`${this.name}: ${finding}`);
  }
}

/** Kills a process each time the quickest database has done its next share of the drafts. */
async function killInTurn(workers: Workers, all: Billing[], { drafts, kills }: Size) {
  const episodes = [];
  for (let kill = 1; kill <= kills; kill++) {
    const due = (drafts * kill) / (kills + 1);
    await until('a kill is due', () => all.some(({ done }) => done >= due), LIMIT_MS);
    episodes.push(workers.kill());
    if (kill < kills) await workers.add();
  }
  return Promise.all(episodes);
}

export async function runBilling(size: Size, ...[seed, log]: Parameters<Row['run']>): Promise<Outcome> {
  // Gapless numbers ask nothing of Redis.
  const servers = await startAll([startPostgres(), startMariaDb(), startMongo({ replicaSet: true })]);
  const urls = servers.map(({ url }) => url);
  const workers = new Workers(urls);
  let books: Books[] = [];
  try {
    const booting = Promise.allSettled(Array.from({ length: PROCESSES }, () => workers.add()));
    books = await startAll(urls.map(openBooks));
    for (const boot of await booting) if (boot.status === 'rejected') throw boot.reason;
    const all = urls.map((url, at) => new Billing(DATABASES[at], url, books[at], plan(size, seed + at)));
    await Promise.all(all.map((billing) => billing.prepare()));
    const [kills] = await Promise.all([
      killInTurn(workers, all, size),
      ...all.map((one) => one.bill(workers)),
    ]);
    for (const { held, recoveryMs } of kills)
      log(`app killed with ${held} requests: back in ${recoveryMs} ms`);
    // A SQL ledger lists on one connection, and each list would wait for the work of all other audits.
    for (const billing of all) log(await billing.judge());
    return {
      verdicts: all.map(({ verdict }) => verdict),
      controls: {},
      episodes: kills.map(({ recoveryMs }) => ({ names: ['app killed'], recoveryMs })),
      failures: kills.some(({ held }) => held > 0)
        ? []
        : ['No kill met a request, so this run proves nothing.'],
    };
  } finally {
    await workers.stop();
    await stopAll(books);
    await stopAll(servers);
  }
}
