import type { Batcher } from '../batching/batcher.js';
import { IdGenError } from '../errors.js';
import type { Scheme } from '../id/scheme.js';
import type { Call } from '../options/call.js';
import { Generator } from './generator.js';
import { Grants } from './grants.js';
import type { Context } from './strategy.js';

/** The generator of `ordered` and `timestamp`. All tags of one scheme share their requests. */
export class GrantGenerator extends Generator {
  constructor(
    context: Context,
    private readonly scheme: Scheme,
  ) {
    const { store, roundRobin, monitor } = context;
    const create = (): Batcher => context.batcher(new Grants(store, scheme, !roundRobin, monitor));
    super(context, context.shared(`${scheme.stream}:${scheme.startMs}`, create));
  }

  protected override batcherFor(_call: Call, count: number): Batcher {
    const [{ sequences }, { timeoutMs }] = [this.scheme, this.context.retrier];
    if (count <= sequences * timeoutMs) return this.batcher;
    throw new IdGenError(
      'INVALID_ARGUMENT',
      `This tag has ${sequences} IDs a millisecond, so ${count} take longer than timeoutMs (${timeoutMs}). ` +
        'Ask for fewer at a time.',
      { argument: 'count' },
    );
  }
}
