import type { z } from 'zod';
import type { Batcher } from '../batching/batcher.js';
import type { Supplier } from '../batching/supplier.js';
import type { CounterStore } from '../store/counters.js';
import type { Clock } from '../batching/clock.js';
import type { Monitor } from '../batching/monitor.js';
import type { PendingCalls } from '../batching/pending.js';
import type { RetryPolicy } from '../batching/deadline.js';
import type { Format } from '../id/format.js';
import type { Layout } from '../id/layout.js';
import type { Formatter, Id } from '../id/run.js';
import type { IdParts, Scheme } from '../id/scheme.js';
import type { LedgerClient } from '../ledger/client.js';
import type { Call } from '../options/call.js';
import type { Setting } from '../pins/pin.js';
import type { Safeguards } from '../pins/safeguards.js';
import type { Store } from '../store/store.js';
import type { Generator } from './generator.js';

/** All that is particular to one way of making IDs. `index.ts` lists them. */
export interface Strategy<Settings = object, Options = unknown, Name extends string = string> {
  readonly name: Name;
  /** Checks a declaration. Its output is plain values, so that two declarations can be compared. */
  readonly options: z.ZodType<Settings, Options>;
  /** Where its IDs come from: the store's clock, numbers that the ledger reserves, or chance. */
  readonly needs: 'clock' | 'ledger' | 'nothing';
  /** The options of a call that it takes, besides `partition`, which depends on the layout. */
  readonly takes?: readonly (keyof Call)[];
  /** Throws if the settings do not go together, or not with the layout. `path` names the declaration. */
  check?(settings: Settings, layout: Layout, path: string): void;
  /** The setting that could repeat IDs if it changed between deploys. */
  pinned?(settings: NoInfer<Settings>): Setting;
  format(settings: Settings, layout: Layout, tag: string): IdFormat;
  create(settings: Settings, context: Context): Generator;
}

/** Infers the settings and the type of the options from the schema. */
export function defineStrategy<Settings, Options, const Name extends string>(
  strategy: Strategy<Settings, Options, Name>,
): Strategy<Settings, Options, Name> {
  return strategy;
}

/** One entry of the option `generators`, checked. */
export interface Declaration {
  readonly strategy: Strategy;
  readonly settings: object;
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
  /** For IDs that hold a time. */
  partsOf?(id: Id): IdParts | undefined;
}

/** What all generators of an app share. */
export interface Services {
  readonly namespace: string;
  readonly store: Store;
  readonly counters: CounterStore;
  readonly safeguards: Safeguards;
  readonly layout: Layout;
  /** Left out for `ledger: 'redis'`, and where nothing needs one. */
  readonly ledger: LedgerClient | undefined;
  readonly retryPolicy: RetryPolicy;
  readonly pending: PendingCalls;
  readonly monitor: Monitor;
  readonly roundRobin: boolean;
}

/** What one tag's generator is built from. */
export interface Context extends Services {
  readonly tag: string;
  readonly strategy: Strategy;
  readonly format: IdFormat;
  /** Refuses a scope that would name another counter after a change of keys. */
  readonly checkScope: (scope: string) => void;
  readonly batcher: (supplier: Supplier) => Batcher;
  /** The app's one value for `key`. Tags whose IDs come from one space share their batcher in this way. */
  readonly shared: <Value>(key: unknown, create: () => Value) => Value;
}
