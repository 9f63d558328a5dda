import { fields } from '../options/values.js';
import { COUNT_OPTIONS, countingGenerator, pinnedPrefix } from '../counters/strategies.js';
import { checkKeys, NUMBER_OPTIONS, numberFormat } from '../generators/number-format.js';
import { defineStrategy } from '../generators/strategy.js';

/** 1, 2, 3 for each scope, in strict order across processes. */
export const counter = defineStrategy({
  name: 'counter',
  options: fields({ ...NUMBER_OPTIONS, ...COUNT_OPTIONS }).superRefine(checkKeys),
  needs: 'ledger',
  takes: ['scope', 'atLeast'],
  pinned: pinnedPrefix,
  format: (settings, _layout, tag) => numberFormat(settings, tag),
  create: (settings, context) => countingGenerator(settings, context),
});
