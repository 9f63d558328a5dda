import { validate, version as versionOf } from 'uuid';
import type { MemorySupplier } from '../batching/batcher.js';
import { Run } from '../id/run.js';
import { fields, oneOf } from '../options/values.js';
import { Generator } from './generator.js';
import { PREFIX } from './number-format.js';
import { defineStrategy } from './strategy.js';

/** UUIDs need no numbers from anywhere: the run never ends, and the formatter makes each one. */
function endless(): MemorySupplier {
  const run = new Run(0n, 0, Infinity);
  return { maxCount: 4096, current: () => run, require: () => run, supply: async () => [run] };
}

export const uuid = defineStrategy({
  name: 'uuid',
  options: fields({ prefix: PREFIX, version: oneOf([4, 7]).default(7) }),
  needs: 'nothing',
  format: ({ prefix, version }) => ({
    prefix,
    stored: 'uuid',
    caseSensitive: false,
    formatter: (_call, clock) => ({ format: () => prefix + clock.uuid(version) }),
    normalize(id) {
      const text = typeof id === 'string' && id.startsWith(prefix) ? id.slice(prefix.length) : '';
      // Either version is let in, so that a tag can change between them.
      return validate(text) && [4, 7].includes(versionOf(text)) ? prefix + text.toLowerCase() : undefined;
    },
  }),
  create: (_settings, context) => new Generator(context, context.batcher(endless())),
});
