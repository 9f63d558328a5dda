import { bitScheme } from '../id/scheme.js';
import { fields } from '../options/values.js';
import { GrantGenerator } from './grant-generator.js';
import { checkKeys, NUMBER_OPTIONS, numberFormat } from '../generators/number-format.js';
import { defineStrategy } from '../generators/strategy.js';

/** Time, shard and sequence, put in order across all processes by the store's clock. */
export const ordered = defineStrategy({
  name: 'ordered',
  options: fields(NUMBER_OPTIONS).superRefine(checkKeys),
  needs: 'clock',
  format: (settings, layout, tag) => numberFormat(settings, tag, bitScheme(layout)),
  create: (_settings, context) => new GrantGenerator(context, bitScheme(context.layout)),
});
