#!/usr/bin/env node
import { parseArgs } from 'node:util';
import { IdGenError, type IdGenErrorCode } from '../errors.js';
import { audit } from './audit.js';
import { type Command, COMMON_FLAGS, type Flags, usageError } from './command.js';
import { decode, encode } from './convert.js';
import { counters, forget, peek, raise } from './counters.js';
import { doctor } from './doctor.js';
import { HELP } from './help.js';
import { next } from './next.js';
import { Output } from './output.js';
import { parse } from './parse.js';
import { sql } from './sql.js';
import { unpin } from './unpin.js';

const COMMANDS = new Map(
  Object.entries({ parse, encode, decode, next, peek, raise, counters, audit, forget, unpin, sql, doctor }),
);
const EXIT = { done: 0, failed: 1, misused: 2 };
const MISUSES: readonly IdGenErrorCode[] = [
  'INVALID_OPTIONS',
  'INVALID_ARGUMENT',
  'INVALID_SERIES',
  'WRONG_STRATEGY',
];

/** Messages quote what was typed, so a URL, with its password, is let through only where none does. */
function refuseStrayUrl(args: string[]): void {
  const isStray = (arg: string, at: number): boolean =>
    arg.includes('://') && !/^--(redis|ledger)=/.test(arg) && !/^--(redis|ledger)$/.test(args[at - 1] ?? '');
  if (args.some(isStray)) throw usageError('A URL must follow --redis or --ledger.');
}

function readArguments(args: string[], command: Command): { values: Flags; positionals: string[] } {
  try {
    const options = { ...COMMON_FLAGS, ...command.flags };
    const { values, positionals } = parseArgs({ args, options, allowPositionals: true });
    if (positionals.length <= command.maxArguments) return { values, positionals };
  } catch (error) {
    // Node goes on to advise on arguments that start with a dash, and none here does.
    throw usageError(`${(error as Error).message.split(/\.\s/)[0]}.`);
  }
  throw usageError('There are too many arguments.');
}

async function main([name = '', ...args]: string[], output: Output): Promise<number> {
  if (name === 'help' || [name, ...args].some((arg) => arg === '--help' || arg === '-h')) {
    process.stdout.write(HELP);
    return EXIT.done;
  }
  try {
    const command = COMMANDS.get(name);
    if (!command) throw usageError(`Start with a command: ${[...COMMANDS.keys()].join(', ')}.`);
    refuseStrayUrl(args);
    const { values, positionals } = readArguments(args, command);
    return (await command.run(positionals, values, output)) ? EXIT.done : EXIT.failed;
  } catch (error) {
    if (!(error instanceof IdGenError)) throw error;
    output.error(error);
    return MISUSES.includes(error.code) ? EXIT.misused : EXIT.failed;
  }
}

process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  // The reader has had enough, as `head` does.
  if (error.code === 'EPIPE') process.exit();
  throw error;
});

const args = process.argv.slice(2);
// No top-level await: the CommonJS build compiles this file too.
void main(args, new Output(args.includes('--json'))).then((code) => (process.exitCode = code));
