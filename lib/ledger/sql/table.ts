import { createHash } from 'node:crypto';
import type { IdGenError } from '../../errors.js';
import { Once } from '../../plumbing/once.js';
import type { LedgerPage, LedgerRow, NamedReservation, Reservation } from '../ledger.js';
import type { Description, Dialect, Statements } from './dialect.js';
import { Gapless } from './gapless.js';
import { Reader } from './reader.js';
import { toEntry } from './rows.js';
import { IN_TESTS, RESTORE_TABLE, Session } from './session.js';
import type { SqlSettings } from './settings.js';
import { Writer } from './writer.js';

/** For this long, `place` and `now` answer from what `open` has learnt. Later the address may lead elsewhere. */
const FRESH_MS = 2000;
const DELETE_ROWS = 100;

interface Described {
  dialect: Dialect;
  description: Description;
  /** By `performance.now()`. */
  sentAt: number;
  receivedAt: number;
}

interface Inspected extends Pick<Described, 'dialect' | 'description'> {
  sql: Statements;
}

interface OpenTable {
  sql: Statements;
  reader: Reader;
  writer: Writer;
  gapless: Gapless;
}

/** The ledger's table, from its first use until `close`. */
export class LedgerTable {
  readonly #settings: SqlSettings;
  readonly #main: Session;
  /** Connects only when a row is locked. */
  readonly #spare: Session;
  readonly #opening = new Once(() => this.#prepare());
  #opened?: OpenTable;
  #latest?: Promise<Described | undefined>;
  #hasToldTime = false;

  constructor(settings: SqlSettings) {
    this.#settings = settings;
    this.#main = new Session(settings);
    this.#spare = new Session(settings);
  }

  /** Succeeds once: a table that vanishes later is an error, unless it is disposable. */
  open(): Promise<OpenTable> {
    return this.#opening.run();
  }

  async check(): Promise<{ exists: boolean }> {
    const { description } = await this.#inspect();
    return { exists: description.table !== undefined };
  }

  async reserve(name: string, reservation: Reservation): Promise<bigint> {
    const entry = toEntry(name, reservation);
    const { reader, writer } = this.#opened ?? (await this.open());
    if (entry.size === 0n) {
      const high = (await reader.read(entry.nameHex)) ?? 0n;
      if (high >= entry.floor) return high;
    }
    return writer.write(entry, this.#settings.timeoutMs);
  }

  /** An open table is not awaited: the first statement must be sent before the caller can roll back. */
  reserveIn(
    transaction: unknown,
    reservations: readonly NamedReservation[],
    proof: string,
  ): Promise<bigint[]> {
    const draw = ({ gapless }: OpenTable): Promise<bigint[]> =>
      gapless.reserve(transaction, reservations, proof);
    return this.#opened ? draw(this.#opened) : this.open().then(draw);
  }

  async join(transaction: unknown): Promise<unknown> {
    const { gapless } = this.#opened ?? (await this.open());
    return gapless.join(transaction);
  }

  async list(prefix: string, page: LedgerPage): Promise<LedgerRow[]> {
    const { reader } = await this.open();
    return reader.list(prefix, page);
  }

  async listIn(transaction: unknown, prefix: string, page: LedgerPage): Promise<LedgerRow[]> {
    const { gapless } = this.#opened ?? (await this.open());
    return gapless.list(transaction, prefix, page);
  }

  /** By name, so that it waits for no neighbouring row, and on the spare connection, so that it holds up no batch. */
  async delete(prefix: string): Promise<void> {
    const { sql, reader, gapless } = await this.open();
    const denied = (): IdGenError =>
      this.#main.error(
        'PERMISSION_DENIED',
        'its user may not delete rows',
        `Run GRANT DELETE ON ${this.#settings.table} TO that user. Any row-level security must allow it too.`,
      );
    let deleted: string[] = [];
    for (let names; (names = await reader.names(prefix, DELETE_ROWS)).length > 0; deleted = names) {
      // Row-level security keeps rows in silence.
      if (names.join() === deleted.join()) throw denied();
      await this.#spare
        .run(sql.delete(names))
        .catch((error: IdGenError) => Promise.reject(error.code === 'PERMISSION_DENIED' ? denied() : error))
        .finally(() => gapless.forgetRows());
    }
  }

  async now(): Promise<number> {
    const known = this.#hasToldTime ? undefined : await this.#fresh();
    this.#hasToldTime = true;
    if (!known) return Number((await this.#main.ask(({ now }) => now)).rows[0]);
    // The server read its clock between the request and the reply. This process's clock only picks a time in that span.
    const ifReadAt = (at: number): number => Number(known.description.now) + performance.now() - at;
    return Math.floor(Math.min(Math.max(Date.now(), ifReadAt(known.receivedAt)), ifReadAt(known.sentAt) + 1));
  }

  async place(): Promise<string> {
    const { description } = (await this.#fresh()) ?? (await this.#describe());
    const { cluster, database, schema } = description;
    const server = cluster || (description.server ?? this.#main.address);
    const place = JSON.stringify([server, database, schema, this.#settings.tableName]);
    return createHash('sha256').update(place).digest('hex').slice(0, 32);
  }

  close(): void {
    this.#main.close();
    this.#spare.close();
  }

  async #fresh(): Promise<Described | undefined> {
    const latest = await this.#latest;
    return latest && performance.now() - latest.receivedAt < FRESH_MS ? latest : undefined;
  }

  /** One round trip tells all that a boot needs. */
  #describe(): Promise<Described> {
    let sentAt = 0;
    const described = this.#main
      .ask(({ describe }, schema) => {
        sentAt = performance.now();
        return describe(this.#settings, schema);
      })
      .then(({ dialect, rows }) => {
        const description = Object.fromEntries(rows.map((row) => row.split(/=(.*)/s)));
        return { dialect, description, sentAt, receivedAt: performance.now() };
      });
    this.#latest = described.catch(() => undefined);
    return described;
  }

  async #inspect(): Promise<Inspected> {
    const { tableName, disposable } = this.#settings;
    const { dialect, description } = await this.#describe();
    const sql = dialect.statements(this.#settings, description);
    if (description.table === 'unsafe') {
      throw this.#main.error('STATE_MISMATCH', 'the table is not crash-safe, or lacks its key');
    }
    // Tools that drop unknown tables leave routines alone.
    if (!description.table && description.routine !== undefined && !disposable) {
      const reason = 'the table has been dropped, as a schema tool may do to a table that it does not know';
      throw this.#main.error('STATE_MISMATCH', reason, afterDrop(tableName, description, sql));
    }
    return { dialect, description, sql };
  }

  /** Resolves to whether anything was missing. */
  async #createMissing({ description, sql }: Inspected): Promise<boolean> {
    const { disposable } = this.#settings;
    const main = this.#main;
    const lacksRoutine = description.routine === undefined && !disposable;
    if (!description.table) {
      // A user who can make the table but not its routine could not tell a first boot from a dropped table.
      if (lacksRoutine && sql.rehearseRoutine) await main.run(sql.rehearseRoutine);
      await main.run(sql.create);
    }
    // Another app may have just made them, and a user of an existing table may lack the right.
    if (lacksRoutine) await main.offer(sql.createRoutine);
    const createFunction = disposable ? undefined : sql.createFunction;
    if (createFunction) await main.offer(createFunction);
    return !description.table || createFunction !== undefined;
  }

  async #prepare(): Promise<OpenTable> {
    const { table, disposable } = this.#settings;
    const [main, spare] = [this.#main, this.#spare];
    // Looking first spares the user the right to create: IF NOT EXISTS needs it even when the table exists.
    const found = await this.#inspect();
    if (disposable) main.remake = spare.remake = found.sql.create;
    // A second look shows what was made, and whether this user may write to it.
    const { dialect, sql } = (await this.#createMissing(found)) ? await this.#inspect() : found;
    const reader = new Reader(main, sql);
    const writer = new Writer(main, spare, sql);
    const gapless = new Gapless({ table, disposable, dialect, sql, reader, writer });
    return (this.#opened = { sql, reader, writer, gapless });
  }
}

function afterDrop(name: string, { schema }: Description, { dropRoutine }: Statements): string {
  const forPrisma = schema ? `${schema.replaceAll('"', '')}.${name}` : name;
  return `${RESTORE_TABLE} If there is none, run ${dropRoutine}, and raise each counter above its last number before \
the apps take calls. Then have the tool spare the table:
  MikroORM: schemaGenerator: { skipTables: ['${name}'] }
  Drizzle: tablesFilter: ['!${name}']
  Prisma: experimental: { externalTables: true }, tables: { external: ['${forPrisma}'] }
${IN_TESTS}`;
}
