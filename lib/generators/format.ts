import type { Format } from '../id/format.js';
import type { Formatter, Id } from '../id/run.js';
import type { IdParts, Scheme } from '../id/scheme.js';
import type { Call } from '../options/call.js';
import type { Clock } from '../plumbing/clock.js';

export interface ParsedSerial {
  /** The counter's number, as decimal text. */
  sequence: string;
  /** Digits such as `2027` or `202703`, as `counters` gives them. Empty where the count never restarts. */
  period: string;
  /** Where the pattern shows it. */
  scope?: string;
  values: Record<string, string>;
}

/** What one tag's IDs look like. */
export interface IdFormat {
  readonly prefix: string;
  readonly encoding?: string;
  /** What a column needs to hold, once prefix and encoding are taken off. */
  readonly stored: 'number' | 'uuid' | 'text';
  /** Whether two IDs can differ in case alone. */
  readonly caseSensitive: boolean;
  /** Whether the text holds the call's scope. */
  readonly showsScope?: boolean;
  /** For API documents: text in the tag's format that takes no number, and tells nothing of a key. */
  readonly example?: string;
  /** For IDs that are numbers. */
  readonly numbers?: Format;
  /** For numbers that hold a time. */
  readonly scheme?: Scheme;
  /** Writes the IDs of a call as text. */
  formatter(call: Call, clock: Clock): Formatter;
  /** The ID as the tag would write it, or `undefined` if it would not. */
  normalize(id: Id): string | undefined;
  /** From the stored form to the tag's text, and back. Each gives `undefined` for a value of another form. */
  encode(stored: Id): string | undefined;
  decode(text: string): string | undefined;
  /** For a `serial`. Throws `INVALID_ID` for text that the call's series does not print. */
  parseSerial?(text: unknown, call: Call): ParsedSerial;
  /** For IDs that hold a time. */
  partsOf?(id: Id): IdParts | undefined;
  /** For UUIDs that begin with the time: the lowest and the highest of a millisecond. */
  boundsAt?(timeMs: number): { min: string; max: string };
}
