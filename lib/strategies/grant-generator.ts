import type { Batcher } from '../batching/batcher.js';
import { IdGenError } from '../errors.js';
import type { Scheme } from '../id/scheme.js';
import { BatchedGenerator } from './generator.js';
import { Grants, type Progress } from './grants.js';
import type { Context } from './strategy.js';

/** A call whose IDs take the clock longer than this to make is a bulk call. */
const BULK_MS = 8;

function grantsOf({ store, roundRobin, monitor, shared }: Context, scheme: Scheme): Grants {
  const start = (): Progress => ({ lastId: -1n, shard: -1, reachedMs: 0 });
  return new Grants(store, scheme, !roundRobin, monitor, shared(`progress of ${nameOf(scheme)}`, start));
}

function nameOf({ stream, startMs }: Scheme): string {
  return `${stream} from ${startMs}`;
}

/**
 * The generator of `ordered` and `timestamp`. All tags of one scheme share a batcher, and so their requests.
 * A bulk call moves its tag to a batcher of its own for a while, where it holds up no other tag.
 */
export class GrantGenerator extends BatchedGenerator {
  private bulk: Batcher | undefined = undefined;

  constructor(
    context: Context,
    private readonly scheme: Scheme,
  ) {
    super(
      context,
      context.shared(nameOf(scheme), () => context.batcher(grantsOf(context, scheme))),
    );
  }

  override get busy(): boolean {
    return this.bulk?.busy ?? false;
  }

  protected override batcherFor(count: number): Batcher {
    if (count > this.scheme.sequences * BULK_MS) return this.bulkBatcher(count);
    return this.bulk?.busy ? this.bulk : this.batcher;
  }

  private bulkBatcher(count: number): Batcher {
    const { context, scheme } = this;
    const { timeoutMs } = context.retryPolicy;
    if (count > scheme.sequences * timeoutMs) {
      throw new IdGenError(
        'INVALID_ARGUMENT',
        `This tag has ${scheme.sequences} IDs a millisecond, so ${count} take longer than timeoutMs (${timeoutMs}). ` +
          'Ask for fewer at a time.',
        { argument: 'count' },
      );
    }
    if (this.bulk?.busy) return this.bulk;
    const grants = grantsOf(context, scheme);
    // The tag's earlier calls must get the lower IDs.
    grants.after = this.batcher.afterWaiting();
    return (this.bulk = context.batcher(grants));
  }
}
