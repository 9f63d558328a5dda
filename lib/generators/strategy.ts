import type { z } from 'zod';
import type { Layout } from '../id/layout.js';
import type { Call } from '../options/call.js';
import type { Setting } from '../pins/pin.js';
import type { IdFormat } from './format.js';
import type { Generator, Tag } from './generator.js';

/** All that is particular to one way of making IDs. strategies/index.ts lists them. */
export interface Strategy<
  Settings = object,
  Options = unknown,
  Name extends string = string,
  Source = object,
> {
  readonly name: Name;
  /** Checks a declaration. Its output is plain values, so that two declarations can be compared. */
  readonly options: z.ZodType<Settings, Options>;
  /** Where its IDs come from: a host's clock, numbers that the ledger reserves, or chance. */
  readonly needs: 'clock' | 'ledger' | 'nothing';
  /** The options of a call that it takes, besides `partition`, which depends on the layout. */
  readonly takes?: readonly (keyof Call)[];
  /** Throws if the settings do not go together, or not with the layout. `path` names the declaration. */
  check?(settings: Settings, layout: Layout, path: string): void;
  /** The setting that could repeat IDs if it changed between deploys. */
  pinned?(settings: NoInfer<Settings>): Setting;
  format(settings: Settings, layout: Layout, tag: string): IdFormat;
  /** `source` follows from `needs`: it is the app's `TimedIds`, its `Counting`, or its `Chance`. */
  create(settings: Settings, tag: Tag, source: Source): Generator;
}

/** Infers the settings and the type of the options from the schema. */
export function defineStrategy<Settings, Options, const Name extends string, Source>(
  strategy: Strategy<Settings, Options, Name, Source>,
): Strategy<Settings, Options, Name, Source> {
  return strategy;
}

/** One entry of the option `generators`, checked. */
export interface Declaration {
  readonly strategy: Strategy;
  readonly settings: object;
}
