import { fields } from '../options/values.js';
import { counterSetup } from './counting/generator.js';
import { COUNT_OPTIONS } from './counting/options.js';
import { Ranges } from './counting/ranges.js';
import { Generator } from './generator.js';
import { checkKeys, NUMBER_OPTIONS, numberFormat } from './number-format.js';
import { defineStrategy } from './strategy.js';

/** A counter whose numbers each process reserves in ranges, and hands out from memory. */
export const segment = defineStrategy({
  name: 'segment',
  options: fields({ ...NUMBER_OPTIONS, ...COUNT_OPTIONS }).superRefine(checkKeys),
  needs: 'ledger',
  format: (settings, _layout, tag) => numberFormat(settings, tag),
  create(settings, context) {
    const ranges = new Ranges(counterSetup(context, settings), context.tag, context.retrier);
    return new Generator(context, context.batcher(ranges));
  },
});
