import type { DataSource, EntitySubscriberInterface, QueryRunner } from 'typeorm';
import type { IdService } from '../../entities/source.js';
import { UnstoredNumbers } from '../../entities/unstored.js';
import { IdGenError } from '../../errors.js';
import { keepAlive, withTimeout } from '../../plumbing/deadline.js';
import { type IdColumn, idColumnsOf } from './columns.js';
import { hasWhen } from './drafts.js';
import type { Builder } from './internals.js';

const LINK = Symbol.for('nestjs-idgen:link');
const WAIT_MS = 30_000;

/** The service, which Nest may still be making when the DataSource is already in use. */
export interface LateService {
  now(): IdService | undefined;
  made: Promise<unknown>;
  /** False if the service's options are overdue. Their factory may then be waiting for the caller. */
  hasOptions?(): Promise<boolean>;
}

/** What the hooks know of one DataSource. */
export class Link {
  private readonly transactions = new Transactions();
  /** The columns that hold IDs, foreign keys included. */
  columns: IdColumn[] = [];
  /** Whether the service is made, and every column is known to fit its tag. */
  isChecked = false;
  /** Whether any entity has a field with `when`. */
  hasWhen = false;

  static of(dataSource: DataSource): Link | undefined {
    return Reflect.get(dataSource, LINK);
  }

  constructor(
    readonly dataSource: DataSource,
    public service: LateService,
  ) {
    Object.defineProperty(dataSource, LINK, { value: this });
  }

  get ids(): IdService {
    const ids = this.service.now();
    if (!ids) throw notMade();
    return ids;
  }

  /** Reads the entities anew. Each `initialize()` replaces them, and the subscribers too. */
  prepare(): void {
    this.isChecked = false;
    this.hasWhen = this.dataSource.entityMetadatas.some(hasWhen);
    this.columns = idColumnsOf(this);
    this.subscribe();
  }

  /** The numbers of the runner's innermost transaction. An app may have emptied the list of subscribers since the boot. */
  unstoredIn(runner: QueryRunner): UnstoredNumbers {
    this.subscribe();
    return this.transactions.unstoredIn(runner);
  }

  private subscribe(): void {
    const { subscribers } = this.dataSource;
    if (!subscribers.includes(this.transactions)) subscribers.push(this.transactions);
  }

  async waitForService(): Promise<void> {
    if (this.service.now()) return;
    await keepAlive(withTimeout(WAIT_MS, this.service.made, notMade));
  }

  /**
   * Only the service knows how to show a number or a UUID. The factory of its options may be waiting for this query,
   * so once the options are overdue, the query goes on and gives the stored form.
   */
  async waitToRead({ expressionMap: { aliases } }: Builder): Promise<void> {
    const read = aliases.flatMap((alias) => (alias.hasMetadata ? alias.metadata.columns : []));
    if (!this.columns.some(({ column, holdsText }) => !holdsText && read.includes(column))) return;
    if ((await this.service.hasOptions?.()) !== false) await this.waitForService();
  }

  /** Refuses columns that do not fit their tags. It asks again until every table has been seen. */
  async check(runner?: QueryRunner): Promise<void> {
    if (this.isChecked) return;
    await this.waitForService();
    for (const column of this.columns) column.check();
    let sawAll = true;
    for (const column of this.columns) sawAll = (await column.checkCollation(runner)) && sawAll;
    this.isChecked = sawAll;
  }
}

interface TransactionEvent {
  queryRunner: QueryRunner;
}

/** Follows the transactions and savepoints of each query runner. */
class Transactions implements EntitySubscriberInterface {
  private readonly innermost = new WeakMap<QueryRunner, UnstoredNumbers | undefined>();

  unstoredIn(runner: QueryRunner): UnstoredNumbers {
    const unstored = this.innermost.get(runner) ?? new UnstoredNumbers();
    if (runner.isTransactionActive) this.innermost.set(runner, unstored);
    return unstored;
  }

  afterTransactionStart({ queryRunner }: TransactionEvent): void {
    this.innermost.set(queryRunner, new UnstoredNumbers(this.innermost.get(queryRunner)));
  }

  beforeTransactionCommit({ queryRunner }: TransactionEvent): void {
    this.innermost.get(queryRunner)?.checkCommit();
  }

  afterTransactionCommit({ queryRunner }: TransactionEvent): void {
    this.end(queryRunner)?.committed();
  }

  /** Before, because the rollback itself fails on a lost connection. */
  beforeTransactionRollback({ queryRunner }: TransactionEvent): void {
    this.end(queryRunner)?.rolledBack();
  }

  private end(runner: QueryRunner): UnstoredNumbers | undefined {
    const ended = this.innermost.get(runner);
    this.innermost.set(runner, ended?.outer);
    return ended;
  }
}

function notMade(): IdGenError {
  return new IdGenError(
    'NOT_READY',
    'An entity with @GeneratedId() was used before IdGenService was made. Inject IdGenService where that ' +
      "happens. The factory of IdGenModule's options can only read such an entity.",
  );
}
