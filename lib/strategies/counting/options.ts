import { z } from 'zod';
import { MAX_ID } from '../../id/layout.js';
import { mustBe, tidy, toBigInt, whole } from '../../options/values.js';

const START_RULE = mustBe('a whole number from 1 to 2^63 - 1, as text above 2^53');

/** The options of every strategy that counts. */
export const COUNT_OPTIONS = {
  /** The first number. */
  start: z
    .preprocess(
      (value: number | string | bigint | undefined) => toBigInt(value) ?? tidy(value),
      z.bigint(START_RULE).min(1n, START_RULE).max(MAX_ID, START_RULE).optional(),
    )
    .default(1n),
  step: whole(1, 1_000_000).default(1),
};
