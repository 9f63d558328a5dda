// `counter` and `segment`, and the options that `serial` shares with them.
import { z } from 'zod';
import { MAX_ID } from '../id/layout.js';
import { counterForm } from '../id/pattern/index.js';
import { fields, flag, mustBe, tidy, toBigInt, whole } from '../options/values.js';
import type { Setting } from '../pins/pin.js';
import { checkKeys, NUMBER_OPTIONS, numberFormat, type NumberSettings } from '../generators/number-format.js';
import { defineStrategy } from '../generators/strategy.js';
import type { Counting } from './counting.js';

const START_RULE = mustBe('a whole number from 1 to 2^63 - 1, as text above 2^53');

export const START = z
  .preprocess(
    (value: number | string | bigint | undefined) => toBigInt(value) ?? tidy(value),
    z.bigint(START_RULE).min(1n, START_RULE).max(MAX_ID, START_RULE).optional(),
  )
  .optional();

const RULE_OPTIONS = {
  /** The first number. */
  start: START.default(1n),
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

/** A number can run into its prefix: `A1` and 1 is `A` and 11. And in another encoding, it can look like another number. */
function pinnedPrefix({ prefix, encoding }: NumberSettings): Setting {
  return { option: 'prefix', value: prefix, encoding, ...counterForm(prefix, encoding) };
}

/** 1, 2, 3 for each scope, in strict order across processes. */
export const counter = defineStrategy({
  name: 'counter',
  options: fields({ ...NUMBER_OPTIONS, ...COUNT_OPTIONS }).superRefine(checkKeys),
  needs: 'ledger',
  takes: ['scope', 'atLeast'],
  pinned: pinnedPrefix,
  format: (settings, _layout, tag) => numberFormat(settings, tag),
  create: (settings, tag, counting: Counting) => counting.counter(tag, settings),
});

/** A counter whose numbers each process reserves in ranges, and hands out from memory. */
export const segment = defineStrategy({
  name: 'segment',
  options: fields({ ...NUMBER_OPTIONS, ...RULE_OPTIONS }).superRefine(checkKeys),
  needs: 'ledger',
  pinned: pinnedPrefix,
  format: (settings, _layout, tag) => numberFormat(settings, tag),
  create: (settings, tag, counting: Counting) => counting.segment(tag, settings),
});
