import { unescape } from 'node:querystring';
import { z } from 'zod';
import { IdGenError, quote } from '../../errors.js';
import type { Dialect } from './dialect.js';
import { mysql } from './mysql.js';
import { postgres } from './postgres.js';

export interface SqlLedgerOptions {
  /** `name` or `schema.name`, in lower case. Default: `idgen_ledger`. */
  table?: string;
  /** The longest that one transaction may take, connecting included. Default: 3000. */
  timeoutMs?: number | string;
}

export interface Settings {
  dialect: Dialect;
  url: string;
  /** Host and database: the part of the URL that is safe to show. */
  address: string;
  passwords: string[];
  table: string;
  timeoutMs: number;
}

const DIALECTS: Readonly<Record<string, Dialect>> = {
  'postgres:': postgres,
  'postgresql:': postgres,
  'mysql:': mysql,
  'mariadb:': mysql,
};

const tidy = (value: unknown): unknown =>
  typeof value === 'string' ? value.trim() || undefined : (value ?? undefined);

const TABLE_RULE = 'must be "name" or "schema.name", each of up to 63 lower-case letters, digits and _';
const TIMEOUT_RULE = 'must be a whole number from 1 to 3600000';

const OPTIONS = z.strictObject({
  table: z.preprocess(
    tidy,
    z
      .string(TABLE_RULE)
      .regex(/^([a-z_][a-z\d_]{0,62}\.)?[a-z_][a-z\d_]{0,62}$/)
      .default('idgen_ledger'),
  ),
  timeoutMs: z.preprocess(tidy, z.coerce.number(TIMEOUT_RULE).int().min(1).max(3_600_000).default(3000)),
});

function refuse(problem: string): never {
  throw new IdGenError('INVALID_OPTIONS', `sqlLedger: ${problem}.`);
}

/** No message repeats the URL: in a malformed one, the password can be anywhere. */
function readUrl(value: unknown): Omit<Settings, keyof SqlLedgerOptions> {
  const url = tidy(value);
  const advice = 'Write postgres://user:password@host/database, or the same with mysql://';
  const malformed = `the URL is malformed. ${advice}, with any of / ? # @ in the password percent-encoded`;
  if (url === undefined) refuse(`the URL is empty. ${advice}`);
  if (typeof url !== 'string' || !URL.canParse(url)) refuse(malformed);

  const { protocol, host, pathname, search, hash, password, searchParams } = new URL(url);
  const dialect = DIALECTS[protocol] ?? refuse(`the URL's scheme ${quote(protocol)} is unknown. ${advice}`);
  // A raw / ? or # ends the host early, and leaves part of the password in what would be shown as the address.
  if ((pathname + search + hash).includes('@')) refuse(malformed);
  if (!/^\/[^/]+$/.test(pathname)) refuse(`the URL names no database. ${advice}`);
  const passwords = [password, unescape(password), ...searchParams.getAll('password')];
  return { dialect, url, address: host + pathname, passwords };
}

export function readSettings(url: unknown, options: unknown): Settings {
  const { data, error } = OPTIONS.safeParse(options ?? {});
  if (error) refuse(error.issues.map(({ path, message }) => [...path, message].join(' ')).join('; '));
  return { ...readUrl(url), ...data };
}
