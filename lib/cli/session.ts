import JSON5 from 'json5';
import { IdGen } from '../core/id-gen.js';
import { Inspector } from '../core/inspector.js';
import { Runtime } from '../core/runtime.js';
import { declarationOf, type Settings } from '../core/settings.js';
import { quote } from '../errors.js';
import { type NextOptions, readCall } from '../options/call.js';
import { invalid } from '../options/values.js';
import { ordered } from '../timed/ordered.js';
import { snowflake } from '../timed/snowflake/strategy.js';
import { type Flags, TEXT, usageError } from './command.js';
import { type Options, settingsOf } from './options.js';
import type { Output } from './output.js';
import { Warnings } from './warnings.js';

export const SCOPE_FLAGS = { scope: TEXT, series: TEXT } as const;
/** Those that choose one of a tag's counters. */
export const COUNTER_FLAGS = { ...SCOPE_FLAGS, date: TEXT, 'time-zone': TEXT } as const;
export const VALUE_FLAG = { value: { ...TEXT, multiple: true } } as const;

function readValue(given: string): [name: string, text: string] {
  const [, name, text = ''] = /^\s*(\w+)\s*=(.*)$/s.exec(given) ?? [];
  if (!name) throw usageError(`--value must be name=text, not ${quote(given)}.`);
  return [name, text];
}

function readSeries(given: string): unknown {
  try {
    return JSON5.parse(given);
  } catch {
    throw usageError(`--series must be JSON such as '{"pattern":"A-{seq}"}', not ${quote(given)}.`);
  }
}

/** The options of a call, checked before anything connects. */
export function callOf(flags: Flags): NextOptions {
  const given = {
    scope: flags.scope,
    series: typeof flags.series === 'string' ? readSeries(flags.series) : undefined,
    partition: flags.partition,
    atLeast: flags['at-least'],
    date: flags.date,
    timeZone: flags['time-zone'],
    values: Array.isArray(flags.value) ? Object.fromEntries(flags.value.map(readValue)) : undefined,
  };
  const call = Object.fromEntries(Object.entries(given).filter(([, value]) => value !== undefined));
  readCall(call);
  return call;
}

/** Keeps only the tag's generator, so that a run depends on nothing that it will not use. */
function narrow(settings: Settings, tag: string): Settings {
  const declared = declarationOf(settings, tag);
  // `ordered` issues from the same space, and a loop in a shell cannot use up the tickets that apps need.
  const strategy = declared.strategy.name === snowflake.name ? ordered : declared.strategy;
  const kept = { ...declared, strategy };
  const counts = strategy.needs === 'ledger';
  // What Redis and the ledger remember of a tag depends on whether the app declares it.
  return settings.generators.has(tag)
    ? { ...settings, counts, default: undefined, generators: new Map([[tag, kept]]) }
    : { ...settings, counts, default: kept, generators: new Map() };
}

/** Connects as an app with this one tag would, does the work, and closes. */
export async function withTag<Result>(
  { tag, scope, onlyReads }: { tag: string; scope: unknown; onlyReads?: boolean },
  options: Options,
  output: Output,
  work: (ids: IdGen) => Promise<Result>,
): Promise<Result> {
  const all = settingsOf(options);
  const inspector = new Inspector(all);
  // The narrowed settings no longer know the other tags.
  if (typeof scope === 'string') inspector.opaqueScopes.check(scope.trim(), inspector.formatOf(tag).format);
  const settings = narrow(all, tag);
  if (options.ledger === undefined && settings.counts) {
    throw invalid(
      '--ledger',
      `is missing, and ${quote(tag)} counts. Give the app's: a database URL, or redis`,
    );
  }
  const warnings = new Warnings();
  const runtime = await Runtime.open(settings, warnings, { preload: false, onlyReads });
  const result = await work(new IdGen(runtime)).finally(() => runtime.close());
  // Only after a success: an error says the same as the warning before it.
  for (const message of warnings.take()) output.warning(message);
  return result;
}
