import { quote } from '../errors.js';
import type { Ledger } from '../ledger/ledger.js';
import type { Settings } from '../core/settings.js';
import { type GeneratorSettings, isCounted, readGenerator } from '../strategies/index.js';
import { invalid } from '../options/values.js';
import { MAX_COUNT, readCall, readTag, readWhole } from '../core/arguments.js';
import { Runtime } from '../core/runtime.js';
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
  const declared = settings.generators.get(tag) ?? settings.default;
  // `ordered` issues from the same space, and a loop in a shell cannot use up the tickets that apps need.
  const generator: GeneratorSettings =
    declared.strategy === 'snowflake' ? { ...declared, strategy: 'ordered' } : declared;
  return {
    ...settings,
    default: readGenerator({}, settings.layout, 'default'),
    generators: new Map([[tag, generator]]),
    ledger: isCounted(generator) ? ledgerOf(ledger, tag) : undefined,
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
    const call = readCall({ scope: flags.scope, partition: flags.partition, atLeast: flags['at-least'] });
    const options = optionsOf(flags);
    const warnings = new Warnings();
    const runtime = await Runtime.open(narrow(settingsOf(options), tag, options.ledger), warnings);
    const ids = await runtime.issuer
      .nextMany(tag, count, { ...call, as: 'string' })
      .finally(() => runtime.close());
    // Only after a success: an error says the same as the warning before it.
    for (const message of warnings.take()) output.warning(message);
    await output.rows(
      ids.map((id) => ({ id })),
      ({ id }) => String(id),
    );
    return true;
  },
};
