import { fields } from '../options/values.js';
import { counterSetup, CountingGenerator } from './counting/generator.js';
import { COUNT_OPTIONS } from './counting/options.js';
import { checkKeys, NUMBER_OPTIONS, numberFormat } from './number-format.js';
import { defineStrategy } from './strategy.js';

/** 1, 2, 3 for each scope, in strict order across processes. */
export const counter = defineStrategy({
  name: 'counter',
  options: fields({ ...NUMBER_OPTIONS, ...COUNT_OPTIONS }).superRefine(checkKeys),
  needs: 'ledger',
  takes: ['scope', 'atLeast'],
  format: (settings, _layout, tag) => numberFormat(settings, tag),
  create: (settings, context) => new CountingGenerator(context, counterSetup(context, settings)),
});
