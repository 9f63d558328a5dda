// What the strategies that count have in common.
import { z } from 'zod';
import { MAX_ID } from '../../id/layout.js';
import { counterForm } from '../../id/pattern/index.js';
import type { CounterRule } from '../../ledger/counter-row.js';
import { flag, mustBe, tidy, toBigInt, whole } from '../../options/values.js';
import type { Setting } from '../../pins/pin.js';
import type { Generator } from '../generator.js';
import type { NumberSettings } from '../number-format.js';
import type { Context } from '../strategy.js';
import { GaplessGenerator } from './gapless-generator.js';
import { CountingGenerator } from './generator.js';
import type { Periods } from './periods.js';
import { counterSetup } from './setup.js';

const START_RULE = mustBe('a whole number from 1 to 2^63 - 1, as text above 2^53');

export const RULE_OPTIONS = {
  /** The first number. */
  start: z
    .preprocess(
      (value: number | string | bigint | undefined) => toBigInt(value) ?? tidy(value),
      z.bigint(START_RULE).min(1n, START_RULE).max(MAX_ID, START_RULE).optional(),
    )
    .default(1n),
  step: whole(1, 1_000_000).default(1),
};

/** The options of `counter` and `serial`. */
export const COUNT_OPTIONS = {
  ...RULE_OPTIONS,
  /** Draws each number in the caller's transaction, so that a rollback gives it back. */
  gapless: flag.default(false),
  /** Refuses a call that gives no scope. */
  requireScope: flag.default(false),
};

export function countingGenerator(
  settings: CounterRule & { gapless: boolean; requireScope: boolean },
  context: Context,
  periods?: Periods,
): Generator {
  const Kind = settings.gapless ? GaplessGenerator : CountingGenerator;
  return new Kind(
    counterSetup(context, settings, settings.gapless ? 'gapless' : 'counter', periods),
    settings.requireScope,
  );
}

/** A number can run into its prefix: `A1` and 1 is `A` and 11. And in another encoding, it can look like another number. */
export function pinnedPrefix({ prefix, encoding }: NumberSettings): Setting {
  return { option: 'prefix', value: prefix, encoding, ...counterForm(prefix, encoding) };
}
