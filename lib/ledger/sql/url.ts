// Reads the URL that an app's ORM uses, in the spellings of libpq, MySQL, Prisma and the two drivers.
import { existsSync, readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { unescape } from 'node:querystring';
import type { ConnectionOptions } from 'node:tls';
import { IdGenError, quote } from '../../errors.js';
import { tidy } from '../../options/values.js';

export interface Database {
  kind: 'postgres' | 'mysql';
  url: string;
  /** Host and database: the part of the URL that is safe to show. */
  address: string;
  /** Prisma's and MikroORM's `?schema=`. */
  schema?: string;
  passwords: string[];
}

export interface Tls extends Pick<ConnectionOptions, 'rejectUnauthorized' | 'pfx' | 'passphrase'> {
  /** Whether the certificate must name the host. */
  verifyIdentity: boolean;
  /** A set of certificates that mysql2 knows by name. */
  profile?: string;
}

const KINDS: Readonly<Record<string, Database['kind']>> = {
  'postgres:': 'postgres',
  'postgresql:': 'postgres',
  'mysql:': 'mysql',
  'mariadb:': 'mysql',
};

function refuse(problem: string): never {
  throw new IdGenError('INVALID_OPTIONS', `sqlLedger: ${problem}.`);
}

/** No message repeats the URL: in a malformed one, the password can be anywhere. */
export function readUrl(value: unknown): Database {
  const given = tidy(value);
  const advice = 'Write postgres://user:password@host/database, or the same with mysql://';
  const malformed = `the URL is malformed. ${advice}, with any of / ? # @ in the password percent-encoded`;
  if (given === undefined) refuse(`the URL is empty. ${advice}`);
  // libpq lets a URL with a user leave out the host.
  const url = typeof given === 'string' ? given.replace(/^(\w+:\/\/[^/?#]*@)\//, '$1localhost/') : '';
  if (!URL.canParse(url)) refuse(malformed);

  const { protocol, host, pathname, search, hash, password, searchParams } = new URL(url);
  const kind = KINDS[protocol] ?? refuse(`the URL's scheme ${quote(protocol)} is unknown. ${advice}`);
  // A raw / ? or # ends the host early, and leaves part of the password in what would be shown as the address.
  if ((pathname + search + hash).includes('@')) refuse(malformed);
  if (!/^\/[^/]+$/.test(pathname)) refuse(`the URL names no database. ${advice}`);
  const schema = searchParams.get('schema')?.trim() || undefined;
  if (schema && !/^[\p{L}\p{N}_ .-]{1,63}$/u.test(schema)) {
    refuse("the URL's schema must be up to 63 letters, digits, spaces and _ . -");
  }
  const passwords = [password, unescape(password), ...searchParams.getAll('password')];
  return { kind, url, address: host + pathname, schema, passwords };
}

/** The URL with only these parameters. The others are an ORM's, or would change how the driver gives results. */
export function keepParameters(url: string, names: readonly string[]): string {
  const [base, query = ''] = url.split(/\?(.*)/s);
  const kept = query.split('&').filter((pair) => names.includes(pair.replace(/=.*/s, '')));
  return `${base}?${kept.join('&')}`;
}

/** What a word asks for, strictest first. Of several in one URL, the strictest holds. */
const MODES = Object.entries({
  checkHost: ['verifyfull', 'verifyidentity', 'strict'],
  checkIssuer: ['verifyca'],
  checkNothing: ['noverify', 'skipverify', 'acceptinvalidcerts', 'required', 'preferred'],
  // pg checks the host for these, unless the URL asks for the meaning that they have in libpq.
  libpq: ['require', 'prefer', 'allow'],
  on: ['true', '1', 'on', 'yes'],
  off: ['disable', 'disabled', 'false', '0', 'off', 'no'],
});
const MODE_PARAMETERS = ['ssl', 'sslmode', 'sslaccept', 'tls', 'usessl', 'requiressl'];

/** `ssl-mode`, `ssl_mode` and `sslMode` are one name, and `VERIFY_CA` and `verify-ca` one word. */
const plain = (text: string): string => text.toLowerCase().replace(/[-_\s]/g, '');

/** Prisma's paths start at the folder of its schema. */
function readFile(path: string | undefined): Buffer | undefined {
  return path ? readFileSync([path, resolve('prisma', path)].find(existsSync) ?? path) : undefined;
}

function readJson(text: string): object {
  try {
    return JSON.parse(text);
  } catch {
    // The parser's message would quote the text, which may hold a key.
    throw new Error("the URL's ssl is not valid JSON");
  }
}

/** False if the URL turns TLS off, and undefined if it says nothing of TLS. Any parameter that names TLS turns it on. */
export function readTls(url: string): Tls | false | undefined {
  const pairs = [...new URL(url).searchParams].map(([name, value]) => [plain(name), value.trim()] as const);
  const filled = pairs.filter(([, value]) => value !== '');
  const given = Object.fromEntries(filled);
  const words = filled.flatMap(([name, value]) => (MODE_PARAMETERS.includes(name) ? plain(value) : []));
  const modeOf = (some: string[]): string | undefined =>
    MODES.find(([, known]) => known.some((word) => some.includes(word)))?.[0];
  const mode = modeOf(words);
  if (words.length > 0 && words.every((word) => modeOf([word]) === 'off')) return false;
  if (!filled.some(([name]) => /ssl|tls/.test(name)) && given.channelbinding !== 'require') return undefined;

  // With no key beside it, sslcert is Prisma's name for the issuer's certificate.
  const issuer = given.sslrootcert ?? given.sslca ?? (given.sslkey ? undefined : given.sslcert);
  const ca = issuer === 'system' ? undefined : readFile(issuer);
  const isLax = mode === 'libpq' && given.uselibpqcompat === 'true';
  const { ssl = 'true' } = given;
  return {
    rejectUnauthorized: mode !== 'checkNothing' && !(isLax && !ca),
    verifyIdentity: !(ca && (mode === 'checkIssuer' || isLax)),
    ...(ca && { ca }),
    ...(given.sslkey && { key: readFile(given.sslkey), cert: readFile(given.sslcert) }),
    ...(given.sslidentity && { pfx: readFile(given.sslidentity) }),
    ...(given.sslpassword && { passphrase: given.sslpassword }),
    ...(ssl.startsWith('{') ? readJson(ssl) : !modeOf([plain(ssl)]) && { profile: ssl }),
    ...(mode === 'checkHost' && { rejectUnauthorized: true, verifyIdentity: true }),
  };
}
