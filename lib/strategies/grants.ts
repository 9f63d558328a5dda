import { Run } from '../id/run.js';
import type { Scheme } from '../id/scheme.js';
import type { Supplier } from '../batching/batcher.js';
import type { Monitor } from '../batching/monitor.js';
import type { Deadline } from '../batching/retrier.js';
import { LEAD_MS, millisecondStream, type Store, type Stream } from '../store/store.js';
import { checkTime } from './time-limits.js';

const MAX_SLEEP_MS = 100;

/** `ordered` and `timestamp`: every batch is a grant of the store's clock, written in a scheme. */
export class Grants implements Supplier {
  readonly maxCount: number;
  private readonly stream: Stream;
  private lastId = -1n;
  private reachedMs = 0;

  /** Unless `strict`, IDs from different hosts keep their order only to the millisecond. */
  constructor(
    private readonly store: Store,
    private readonly scheme: Scheme,
    private readonly strict: boolean,
    private readonly monitor: Monitor,
  ) {
    this.stream = millisecondStream(scheme.stream, scheme.sequences);
    this.maxCount = scheme.sequences * (LEAD_MS + 1);
  }

  async supply(count: number, deadline: Deadline): Promise<readonly Run[]> {
    const { scheme } = this;
    const grant = await this.store.grant(this.stream, count, this.reachedMs, deadline);
    if (grant.count === 0) {
      await this.store.clock.sleep(Math.min(grant.waitMs, MAX_SLEEP_MS));
      return [];
    }
    const runs: Run[] = [];
    const shard = scheme.orderedShard(grant);
    for (let { tick, position, count: left } = grant; left > 0; tick++, position = 0) {
      checkTime(scheme, tick, this.monitor);
      const length = Math.min(left, scheme.sequences - position);
      const run = new Run(scheme.compose(tick, shard, position), scheme.partitions, length);
      left -= length;
      // After a change of host, the new shard can be lower within the same millisecond.
      if (this.strict && run.first <= this.lastId) {
        this.reachedMs = tick + 1;
        continue;
      }
      runs.push(run);
      this.lastId = run.first;
      this.reachedMs = tick;
    }
    return runs;
  }
}
