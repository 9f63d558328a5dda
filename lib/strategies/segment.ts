import { Run } from '../id/run.js';
import { fields } from '../options/values.js';
import { pinnedPrefix, RULE_OPTIONS } from './counting/index.js';
import { type CounterControls, list } from './counting/controls.js';
import { Ranges } from './counting/ranges.js';
import { type CounterSetup, counterSetup } from './counting/setup.js';
import { BatchedGenerator } from './generator.js';
import { checkKeys, NUMBER_OPTIONS, numberFormat } from './number-format.js';
import { defineStrategy } from './strategy.js';

class SegmentGenerator extends BatchedGenerator {
  constructor(
    private readonly setup: CounterSetup,
    private readonly ranges = new Ranges(setup),
  ) {
    super(setup, setup.batcher(ranges));
  }

  override controls(): CounterControls {
    const { setup, ranges } = this;
    return {
      peek: async (call, deadline) => {
        const formatter = this.formatterFor('string', call);
        const next = ranges.peek() ?? (await ranges.counter.peek(deadline));
        return String(formatter.format(new Run(next, 1, 1), 0));
      },
      raise: async (used, call, deadline) => {
        this.checkOptions(call);
        await ranges.counter.raise(used, deadline);
        ranges.skipTo(used);
        return { everywhere: false };
      },
      list: (page, deadline) => list(setup, page, deadline),
    };
  }
}

/** A counter whose numbers each process reserves in ranges, and hands out from memory. */
export const segment = defineStrategy({
  name: 'segment',
  options: fields({ ...NUMBER_OPTIONS, ...RULE_OPTIONS }).superRefine(checkKeys),
  needs: 'ledger',
  pinned: pinnedPrefix,
  format: (settings, _layout, tag) => numberFormat(settings, tag),
  create: (settings, context) => new SegmentGenerator(counterSetup(context, settings, 'segment')),
});
