import { quote } from '../errors.js';
import type { Ledger } from '../ledger/ledger.js';
import { declarationOf, type Settings } from '../core/settings.js';
import { IdGen } from '../core/id-gen.js';
import { Runtime } from '../core/runtime.js';
import { MAX_COUNT, readCall, readTag, readWhole } from '../options/call.js';
import { invalid } from '../options/values.js';
import { ordered } from '../strategies/ordered.js';
import { snowflake } from '../strategies/snowflake/index.js';
import { sqlLedger } from '../ledger/sql/index.js';
import { type Command, REDIS_FLAGS, TEXT } from './command.js';
import { optionsOf, settingsOf } from './options.js';
import { Warnings } from './warnings.js';

/** `given` is 'redis', a URL, or an object of a `url` and the options of `sqlLedger`. */
function ledgerOf(given: unknown, tag: string): Ledger | undefined {
  if (given === 'redis') return undefined;
  if (given === undefined) {
    throw invalid(
      '--ledger',
      `is missing, and ${quote(tag)} counts. Give the app's: a database URL, or redis`,
    );
  }
  const { url, ...options } = (typeof given === 'string' ? { url: given } : given) as { url: string };
  return sqlLedger(url, options);
}

/** Keeps only the tag's generator, so that a run takes no ticket and no range that it will not use. */
function narrow(settings: Settings, tag: string, ledger: unknown): Settings {
  const declared = declarationOf(settings, tag);
  // `ordered` issues from the same space, and a loop in a shell cannot use up the tickets that apps need.
  const strategy = declared.strategy.name === snowflake.name ? ordered : declared.strategy;
  return {
    ...settings,
    default: undefined,
    generators: new Map([[tag, { ...declared, strategy }]]),
    ledger: strategy.needs === 'ledger' ? ledgerOf(ledger, tag) : undefined,
  };
}

export const next: Command = {
  flags: {
    ...REDIS_FLAGS,
    count: { ...TEXT, short: 'n' },
    ledger: TEXT,
    scope: TEXT,
    partition: TEXT,
    'at-least': TEXT,
  },
  maxArguments: 1,

  async run([givenTag], flags, output) {
    const tag = readTag(givenTag);
    const count = readWhole('--count', flags.count ?? 1, BigInt(MAX_COUNT));
    const given = { scope: flags.scope, partition: flags.partition, atLeast: flags['at-least'] };
    const call = Object.fromEntries(Object.entries(given).filter(([, value]) => value !== undefined));
    readCall(call);
    const options = optionsOf(flags);
    const warnings = new Warnings();
    const runtime = await Runtime.open(narrow(settingsOf(options), tag, options.ledger), warnings);
    const ids = await new IdGen(runtime).nextMany(tag, Number(count), call).finally(() => runtime.close());
    // Only after a success: an error says the same as the warning before it.
    for (const message of warnings.take()) output.warning(message);
    await output.rows(
      ids.map((id) => ({ id })),
      ({ id }) => String(id),
    );
    return true;
  },
};
