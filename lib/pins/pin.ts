// A pin is a remembered setting: one that could repeat a tag's IDs if it changed.
import { z } from 'zod';
import { IdGenError, quote } from '../errors.js';
import { mayOverlap } from '../id/pattern/index.js';
import type { NamedReservation } from '../ledger/ledger.js';
import { DEFAULT_TAG } from '../options/names.js';

/** Pins of the option `default` are kept under this tag. */
export const UNDECLARED = '';

export const SETTING = z.object({
  option: z.enum(['utcOffset', 'pattern', 'prefix']),
  value: z.string(),
  /** Every counter has one, but in the pins of earlier releases. */
  encoding: z.string().optional(),
  reset: z.string().optional(),
  fiscalYearStart: z.string().optional(),
  /** Another check cannot repeat a number. It is kept so that `audit` knows the old one. */
  check: z.string().optional(),
  /** All the text that it can print. */
  shape: z.string(),
  /** A code has these two. Its `key` is only a fingerprint. */
  alphabet: z.string().optional(),
  key: z.string().optional(),
  /** One setting can replace another with the same space: any text that both print stands for the same number. */
  space: z.string(),
});

/** What a strategy has remembered of a declaration. */
export type Setting = z.output<typeof SETTING>;

/** Says that a tag has issued IDs with a setting. */
export interface Pin extends Setting {
  readonly tag: string;
  /** When it was first pinned, where pins that clash can both be stored. The older one stands. */
  readonly sinceMs: number;
}

/** A namespace's pins at one moment. */
export interface Reading {
  readonly pins: Pin[];
  /** Does nothing if the tag's pins have changed since this reading. */
  add(pin: Pin): Promise<void>;
  /** In a ledger: the rows with which a transaction can do what `add` does. */
  claim?(pin: Pin): Claim;
  /** In a ledger: the tags whose calls have given a `series`. */
  readonly withSeries?: ReadonlySet<string>;
}

/** An app's try to make the next change of a tag's or a scope's pins. */
export interface Claim {
  /** The setting's row, and then the change's. */
  readonly rows: readonly NamedReservation[];
  /** The name of the change's row. */
  readonly change: string;
  /** Whether the new `high` of the change's row shows that this claim came first. */
  hasWon(high: bigint): boolean;
}

/** Where a namespace's pins are kept. */
export interface PinStore {
  read(): Promise<Reading>;
  drop(tags: readonly string[]): Promise<void>;
}

export function offsetSetting(minutes: string): Setting {
  return { option: 'utcOffset', value: minutes, shape: '', space: minutes };
}

/** Whether it is that of a `counter`, `segment` or `code`. */
export function countsPlainly({ option, key }: Setting): boolean {
  return option === 'prefix' || key !== undefined;
}

export function isSamePin(a: Omit<Pin, 'sinceMs'>, b: Pin): boolean {
  return (
    a.tag === b.tag &&
    a.space === b.space &&
    a.shape === b.shape &&
    (a.check ?? b.check) === (b.check ?? a.check)
  );
}

/** Each pin once, with its earliest time, the oldest first. */
export function mergePins(...lists: (readonly Pin[])[]): Pin[] {
  const merged = new Map<string, Pin>();
  for (const pin of lists.flat().sort((a, b) => a.sinceMs - b.sinceMs)) {
    const key = JSON.stringify([pin.tag, pin.space, pin.shape, pin.check]);
    if (!merged.has(key)) merged.set(key, pin);
  }
  return [...merged.values()];
}

/** Whether the two settings can give one ID. */
export function clash(a: Setting, b: Setting): boolean {
  if (a.space === b.space) return false;
  return a.option === 'utcOffset' || b.option === 'utcOffset'
    ? a.option === b.option
    : mayOverlap(a.shape, b.shape);
}

export function unreadablePins(text: string): IdGenError {
  const message = `The remembered settings of this namespace are damaged, or from a later release: ${quote(text)}.`;
  return new IdGenError('STATE_MISMATCH', `${message} Upgrade this app.`);
}

const DETAILS = ['encoding', 'reset', 'fiscalYearStart', 'alphabet', 'key'] as const;

function detailOf(setting: Setting, name: (typeof DETAILS)[number]): string | undefined {
  return setting[name] === 'decimal' ? undefined : setting[name];
}

/** As in `the pattern "{yyyy}-{seq}" with reset "never"`. */
export function describeSetting(setting: Setting): string {
  const details = DETAILS.flatMap((name) =>
    detailOf(setting, name) ? `${name} ${quote(setting[name])}` : [],
  );
  return `the ${setting.option} ${quote(setting.value)}${details.length > 0 ? ` with ${details.join(' and ')}` : ''}`;
}

function adviceOn(own: Setting, older: Pin): string {
  // Nothing shows which timestamp tags the default has served, so any other tag would be refused too.
  if (own.option === 'utcOffset')
    return `Keep the old offset, or use the new one in ${older.tag ? 'a new tag' : 'another namespace'}.`;
  // Codes come in no order, so no number is above those in use.
  if (own.key ?? older.key) return 'Keep the old settings, or give the new IDs another prefix or length.';
  return (
    'Begin the new one with text that the old one never prints. To keep the same text, stop the apps, and go on ' +
    'under a new tag that you raise above the numbers in use: idgen raise.'
  );
}

export function clashError(tag: string, own: Setting, older: Pin): IdGenError {
  const subject = tag ? `The tag ${quote(tag)}` : 'The option default';
  const past = older.tag === tag ? 'has had' : 'may have been served by the option default, with';
  const isSameText = own.option === older.option && own.value === older.value;
  // A pattern that an earlier release pinned has no details to compare.
  const changed =
    older.encoding === undefined && own.option === 'pattern'
      ? ['reset', 'fiscalYearStart']
      : DETAILS.filter((name) => detailOf(own, name) !== detailOf(older, name));
  const present = isSameText ? `another ${changed.join(' or ') || 'set of values'}` : describeSetting(own);
  return new IdGenError(
    'STATE_MISMATCH',
    `${subject} ${past} ${describeSetting(older)}, and this app has ${present}. That could repeat IDs. ` +
      `${adviceOn(own, older)} If the old IDs do not matter, as in development, run: idgen unpin ${quote(older.tag || DEFAULT_TAG)}`,
    { tag, option: isSameText ? (changed[0] ?? own.option) : own.option },
  );
}

export function seriesError(tag: string, own: Setting): IdGenError {
  return new IdGenError(
    'STATE_MISMATCH',
    `Calls of the tag ${quote(tag)} have given a series, and this app counts with ${describeSetting(own)}. That could ` +
      `repeat IDs. Keep the tag a serial, or use a new one. If the old IDs do not matter, as in development, run: idgen unpin ${quote(tag)}`,
    { tag, option: 'strategy' },
  );
}
