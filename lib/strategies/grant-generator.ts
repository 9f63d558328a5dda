import type { Batcher } from '../batching/batcher.js';
import { IdGenError } from '../errors.js';
import type { Scheme } from '../id/scheme.js';
import { BatchedGenerator } from './generator.js';
import { Grants, type Prepare, type Progress } from './grants.js';
import type { Context } from './strategy.js';

/** A call whose IDs take the clock longer than this to make is a bulk call. */
const BULK_MS = 8;

function grantsOf(
  { store, roundRobin, monitor, shared }: Context,
  scheme: Scheme,
  prepare?: Prepare,
): Grants {
  const start = (): Progress => ({ lastId: -1n, shard: -1, reachedMs: 0 });
  return new Grants(
    store,
    scheme,
    !roundRobin,
    monitor,
    shared(`progress of ${nameOf(scheme)}`, start),
    prepare,
  );
}

function nameOf({ stream, startMs }: Scheme): string {
  return `${stream} from ${startMs}`;
}

/**
 * The generator of `ordered` and `timestamp`. Tags with one `sharedBy` share a batcher, and so their requests.
 * A bulk call moves its tag to a batcher of its own for a while, where it holds up no other tag.
 */
export class GrantGenerator extends BatchedGenerator {
  private bulk: Batcher | undefined = undefined;

  constructor(
    context: Context,
    private readonly scheme: Scheme,
    sharedBy: unknown = nameOf(scheme),
    private readonly prepare?: Prepare,
  ) {
    super(
      context,
      context.shared(sharedBy, () => context.batcher(grantsOf(context, scheme, prepare))),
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
    const grants = grantsOf(context, scheme, this.prepare);
    // The tag's earlier calls must get the lower IDs.
    grants.after = this.batcher.afterWaiting();
    return (this.bulk = context.batcher(grants));
  }
}
