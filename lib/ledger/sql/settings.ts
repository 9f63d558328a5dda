import { z } from 'zod';
import { IdGenError, quote } from '../../errors.js';
import { fields, flag, read, tidied, whole } from '../../options/values.js';
import { type Database, readUrl } from './url.js';

/** A URL, or a function that gives the current one for each new connection. */
export type SqlLedgerUrl = string | (() => string | Promise<string>);

export interface SqlLedgerOptions {
  /** `name` or `schema.name`, in lower case. Default: `idgen_ledger`. */
  table?: string;
  /** The longest that one transaction may take, connecting included. Default: 3000. */
  timeoutMs?: number | string;
  /** For tests: makes the table again whenever it is missing, so counters can start again. Default: false. */
  disposable?: boolean | string;
}

export interface SqlSettings {
  /** Asked for each new connection. */
  database(): Promise<Database>;
  /** As the app wrote it: `tableName`, with `tableSchema` and a dot before it if there is one. */
  table: string;
  tableName: string;
  tableSchema: string | undefined;
  timeoutMs: number;
  disposable: boolean;
}

const TABLE_RULE = 'must be "name" or "schema.name", each of up to 63 lower-case letters, digits and _';

const OPTIONS = fields({
  table: tidied(
    z
      .string(TABLE_RULE)
      .regex(/^([a-z_][a-z\d_]{0,62}\.)?[a-z_][a-z\d_]{0,62}$/)
      .optional(),
  ),
  timeoutMs: whole(1, 3_600_000),
  disposable: flag,
});

async function askForUrl(source: () => unknown): Promise<unknown> {
  try {
    return await source();
  } catch (error) {
    // Its message may hold a password, and there is none yet to look for.
    const { code, name } = Object(error);
    const message = `The function that gives sqlLedger its URL failed with ${quote(code ?? name)}.`;
    throw new IdGenError('LEDGER_UNAVAILABLE', message);
  }
}

export function readSettings(url: SqlLedgerUrl, options: unknown): SqlSettings {
  const given = read(OPTIONS, options ?? {}, 'sqlLedger');
  const { table = 'idgen_ledger', timeoutMs = 3000, disposable = false } = given;
  const [tableName = table, tableSchema] = table.split('.').reverse();
  const settings = { table, tableName, tableSchema, timeoutMs, disposable };
  if (typeof url === 'function') return { ...settings, database: async () => readUrl(await askForUrl(url)) };
  const database = readUrl(url);
  return { ...settings, database: async () => database };
}
