import { readFileSync } from 'node:fs';
import { reasonOf } from '../errors.js';
import { OPTIONS } from '../core/options.js';
import { checkOptions, type Settings } from '../core/settings.js';
import { invalid, read, tidy } from '../options/values.js';
import type { Flags } from './command.js';

type Options = Record<string, unknown>;

function readText(file: string): string {
  try {
    return new TextDecoder().decode(readFileSync(file));
  } catch (error) {
    throw invalid('--config', `cannot be read: ${reasonOf(error)}`);
  }
}

function readJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    // The parser's own message quotes the file, which may hold a password.
    const position = /at position (\d+)/.exec(reasonOf(error))?.[1];
    const place = position ? `, at line ${text.slice(0, Number(position)).split('\n').length}` : '';
    const advice = 'JSON is UTF-8, with names and text in double quotes, no comments and no trailing commas';
    throw invalid('--config', `is not valid JSON${place}. ${advice}`);
  }
}

function readConfig(file: string): Options {
  const options = readJson(readText(file));
  if (typeof options !== 'object' || options === null || Array.isArray(options)) {
    throw invalid('--config', "must hold one object: the module's options");
  }
  // Also for `parse`, where a misspelt "layout" would give wrong times. Here a ledger is a URL, which `next` reads.
  read(OPTIONS, { ...options, ledger: undefined }, '');
  return options as Options;
}

/** The module's options: from the flags, else the file, else the environment. */
export function optionsOf(flags: Flags): Options {
  const file = flags.config === undefined ? {} : readConfig(flags.config as string);
  return {
    ...file,
    redis: flags.redis ?? tidy(file.redis) ?? tidy(process.env.REDIS_URL),
    layout: tidy(flags.layout) ?? file.layout,
    namespace: tidy(flags.namespace) ?? file.namespace,
    timeoutMs: tidy(flags['timeout-ms']) ?? file.timeoutMs,
    ledger: tidy(flags.ledger) ?? tidy(file.ledger),
  };
}

/** Checks options for a command that talks to Redis. The ledger is left out: only `next` for a counter needs it. */
export function settingsOf(options: Options): Settings {
  // There is no default address: a stray local Redis would repeat the IDs of the real one.
  if (options.redis === undefined) throw invalid('--redis', 'is missing. Give it a URL, or set REDIS_URL');
  return checkOptions({ ...options, ledger: 'redis' });
}
