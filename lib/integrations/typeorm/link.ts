import type { DataSource, QueryRunner } from 'typeorm';
import type { IdService } from '../../entities/source.js';
import { IdGenError } from '../../errors.js';
import { checkCollations } from './collation.js';
import { GaplessNumbers } from './gapless.js';
import { type IdColumn, idColumnsOf } from './id-columns.js';

const LINK = Symbol.for('nestjs-idgen:link');
const WAIT_MS = 30_000;

/** The service, which Nest may still be making when the DataSource is already in use. */
export interface LateService {
  now(): IdService | undefined;
  made: Promise<unknown>;
  /** False if the service's options are overdue. Their factory may then be waiting for the caller. */
  hasOptions?(): Promise<boolean>;
}

/** What the hooks know of one DataSource that has marked entities. */
export class Link {
  readonly gapless = new GaplessNumbers();
  /** The marked columns, and the foreign keys that refer to them. */
  columns: IdColumn[] = [];
  private isChecked = false;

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
    return this.service.now() ?? notReady();
  }

  /** Reads the entities anew. Each `initialize()` replaces them, and the subscribers too. */
  prepare(): void {
    this.isChecked = false;
    this.columns = idColumnsOf(this.dataSource, () => this.service.now(), notReady);
    this.subscribe();
  }

  subscribe(): void {
    const { subscribers } = this.dataSource;
    if (!subscribers.includes(this.gapless)) subscribers.push(this.gapless);
  }

  async waitForService(): Promise<void> {
    if (this.service.now()) return;
    let timer: NodeJS.Timeout | undefined;
    const deadline = new Promise((resolve) => (timer = setTimeout(resolve, WAIT_MS)));
    await Promise.race([this.service.made, deadline]).finally(() => clearTimeout(timer));
    if (!this.service.now()) notReady();
  }

  /** Only the service knows how to show a number or a UUID. A read that it may be waiting for gets the stored form. */
  async waitToRead(): Promise<void> {
    if ((await this.service.hasOptions?.()) !== false) await this.waitForService();
  }

  /** Refuses columns that do not fit their tags. It asks again until every table has been seen. */
  async check(runner?: QueryRunner): Promise<void> {
    if (this.isChecked) return;
    await this.waitForService();
    for (const column of this.columns) column.check();
    this.isChecked = await checkCollations(this.dataSource, this.columns, this.ids, runner);
  }
}

function notReady(): never {
  throw new IdGenError(
    'NOT_READY',
    'An entity with @GeneratedId() was used before IdGenService was made. Inject IdGenService where that ' +
      "happens. The factory of IdGenModule's options can only read such an entity.",
  );
}
