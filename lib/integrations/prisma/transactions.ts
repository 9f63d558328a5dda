// Follows interactive transactions and their savepoints, to refuse a commit that would leave a gap.
import { UnstoredNumbers } from '../../entities/unstored.js';
import { IdGenError } from '../../errors.js';
import { withTimeout } from '../../plumbing/deadline.js';
import { type Client, engineOf, watchTransactions } from './internals.js';

/** nestjs-cls nests a transaction with these statements. One that is not recognised can only get a commit refused. */
const SAVEPOINT =
  /^\s*(?:(release)|(rollback)\s+to|(?=savepoint))\s*(?:savepoint\s+)?["`]?(\w+)["`]?[\s;]*$/i;

interface Level {
  /** That of a savepoint in raw SQL. What `$transaction` opens has none. */
  name?: string;
  unstored: UnstoredNumbers;
}

export class Transaction {
  /** The transaction itself, and then its savepoints. */
  private readonly levels: Level[] = [{ unstored: new UnstoredNumbers() }];
  private readonly writes = new Set<Promise<unknown>>();
  private lastStep: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly timeoutMs: number,
    private readonly onEnd: () => void,
  ) {}

  /** Runs a write that takes gapless numbers. */
  write<T>(run: (unstored?: UnstoredNumbers) => Promise<T>): Promise<T> {
    const write = this.lastStep.then(() => run(this.levels.at(-1)?.unstored));
    this.writes.add(write);
    return write.finally(() => this.writes.delete(write));
  }

  raw<T>(sql: string, run: () => Promise<T>): Promise<T> {
    const [, release, rollback, name] = SAVEPOINT.exec(sql.toLowerCase()) ?? [];
    if (!name) return run();
    if (!release && !rollback) return this.nest(run, name);
    return this.step(async () => {
      const result = await run();
      if (release) this.merge(this.indexOf(name));
      else if (this.levels.splice(this.indexOf(name)).length > 0) this.push(name);
      return result;
    });
  }

  nest<T>(run: () => Promise<T>, name?: string): Promise<T> {
    return this.step(async () => {
      const result = await run();
      this.push(name);
      return result;
    });
  }

  /** Prisma follows a failed commit with a rollback. */
  commit(run: () => Promise<unknown>): Promise<unknown> {
    return this.step(async () => {
      const index = this.indexOf();
      this.merge(index + 1);
      this.levels[index]?.unstored.checkCommit();
      await run();
      this.merge(index);
      if (index === 0) this.onEnd();
    });
  }

  rollBack(run: () => Promise<unknown>): Promise<unknown> {
    if (this.indexOf() > 0) return this.step(() => run().then(() => this.levels.splice(this.indexOf())));
    this.onEnd();
    return run();
  }

  /**
   * Opens or ends a level while no gapless write runs. Otherwise a rollback could come between a draw and its
   * insert, and the row would keep a number that its counter gives out again.
   */
  private step<T>(run: () => Promise<T>): Promise<T> {
    const earlier = Promise.allSettled([this.lastStep, ...this.writes]);
    const step = (this.writes.size > 0 ? withTimeout(this.timeoutMs, earlier, stuck) : earlier).then(run);
    this.lastStep = step.catch(() => {});
    return step;
  }

  private push(name?: string): void {
    this.levels.push({ name, unstored: new UnstoredNumbers(this.levels.at(-1)?.unstored) });
  }

  /** Hands the numbers of the levels from `index` on to the level around them. */
  private merge(index: number): void {
    for (const { unstored } of this.levels.splice(index).reverse()) unstored.committed();
  }

  /** The innermost level of that name, or else the end of the list. */
  private indexOf(name?: string): number {
    const index = this.levels.findLastIndex((level) => level.name === name);
    return index < 0 ? this.levels.length : index;
  }
}

function stuck(): IdGenError {
  return new IdGenError(
    'INVALID_ARGUMENT',
    'The transaction timed out while it waited for a write with a gapless number. ' +
      'If an extension opens a savepoint around writes, add generatedIds() after it.',
  );
}

const byEngine = new WeakMap<object, Map<string | undefined, Transaction>>();

/** The open transactions by ID. All extensions of one client share them. */
export function transactionsOf(client: Client): ReadonlyMap<string | undefined, Transaction> {
  const known = byEngine.get(engineOf(client));
  if (known) return known;
  const open = new Map<string | undefined, Transaction>();
  byEngine.set(engineOf(client), open);
  watchTransactions(client, {
    started: (id, timeoutMs) => open.set(id, new Transaction(timeoutMs, () => open.delete(id))),
    nest: (id, run) => open.get(id)?.nest(run) ?? run(),
    commit: (id, run) => open.get(id)?.commit(run) ?? run(),
    rollback: (id, run) => open.get(id)?.rollBack(run) ?? run(),
  });
  return open;
}
