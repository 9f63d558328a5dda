import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import JSON5 from 'json5';
import { IdGenError, reasonOf } from '../errors.js';
import { OPTIONS } from '../core/options.js';
import { checkOptions, type Settings } from '../core/settings.js';
import type { Ledger } from '../ledger/ledger.js';
import { type MongoDb, mongoLedger } from '../ledger/mongo/index.js';
import { sqlLedger } from '../ledger/sql/index.js';
import { invalid, read, tidy } from '../options/values.js';
import type { Flags } from './command.js';

export type Options = Record<string, unknown>;

function readText(file: string): string {
  try {
    return new TextDecoder().decode(readFileSync(file));
  } catch (error) {
    throw invalid('--config', `cannot be read: ${reasonOf(error)}`);
  }
}

/** JSON5, so that the options can be pasted from the app's source, with its comments and trailing commas. */
function readJson(text: string): unknown {
  if (text.trim() === '') throw invalid('--config', 'is an empty file');
  try {
    return JSON5.parse(text);
  } catch (error) {
    // The parser's own message quotes the file, which may hold a password.
    const { lineNumber, columnNumber } = error as { lineNumber: number; columnNumber: number };
    const advice = 'It must be UTF-8, and hold plain values: no code, such as process.env or sqlLedger()';
    throw invalid('--config', `is not valid JSON, at line ${lineNumber}, column ${columnNumber}. ${advice}`);
  }
}

function readConfig(file: string): Options {
  const options = readJson(readText(file));
  if (typeof options !== 'object' || options === null || Array.isArray(options)) {
    throw invalid('--config', "must hold one object: the module's options");
  }
  // Also for `parse`, where a misspelt "layout" would give wrong times. Here a ledger is a URL.
  read(OPTIONS, { ...options, ledger: undefined }, '');
  return options as Options;
}

/** The module's options: from the flags, else the file, else the environment. */
export function optionsOf(flags: Flags): Options {
  const file = flags.config === undefined ? {} : readConfig(flags.config as string);
  return {
    ...file,
    redis: flags.redis ?? tidy(file.redis) ?? tidy(process.env.REDIS_URL),
    firstHost: tidy(flags['first-host']) ?? file.firstHost,
    layout: tidy(flags.layout) ?? file.layout,
    namespace: tidy(flags.namespace) ?? file.namespace,
    timeoutMs: tidy(flags['timeout-ms']) ?? file.timeoutMs,
    ledger: tidy(flags.ledger) ?? tidy(file.ledger),
  };
}

type MongoClient = new (url: string) => { db(): MongoDb; close(): Promise<void> };

/** With the driver of the app in the working folder, which Mongoose brings too. */
function connectMongo(url: string, options: object): Ledger {
  let Client: MongoClient;
  try {
    Client = createRequire(resolve('package.json'))('mongodb').MongoClient;
  } catch {
    throw new IdGenError(
      'MISSING_PEER',
      "A MongoDB ledger needs its driver. Run this in the app's folder, or npm install mongodb.",
    );
  }
  let client: InstanceType<MongoClient>;
  try {
    client = new Client(url);
  } catch {
    // The driver's own message can quote the password.
    throw invalid('--ledger', 'is not a MongoDB URL. Percent-encode any of : / ? # @ in its password');
  }
  return { ...mongoLedger(client.db(), options), close: () => client.close() };
}

/** `given` is 'redis', a URL, or an object of a `url` and the options of `sqlLedger` or `mongoLedger`. */
function databaseOf(given: unknown): Ledger | undefined {
  if (given === undefined || given === 'redis') return undefined;
  const { url, ...options } = (typeof given === 'string' ? { url: given } : given) as { url: string };
  return /^\s*mongodb(\+srv)?:/i.test(url) ? connectMongo(url.trim(), options) : sqlLedger(url, options);
}

/** Checks options for a command that connects. With no ledger given, the tags that count are checked but cannot be used. */
export function settingsOf(options: Options): Settings {
  const ledger = databaseOf(options.ledger);
  // There is no default address: a stray local Redis would repeat the IDs of the real one.
  if (options.redis === undefined && !ledger) {
    throw invalid(
      '--redis',
      'is missing. Give it a URL, or set REDIS_URL. For an app with no Redis, give --ledger',
    );
  }
  const given = Object.entries({ ...options, ledger: ledger ?? 'redis' });
  return checkOptions(Object.fromEntries(given.filter(([, value]) => value !== undefined)));
}
