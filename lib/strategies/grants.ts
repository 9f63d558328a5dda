import type { Monitor } from '../batching/monitor.js';
import type { Deadline } from '../batching/deadline.js';
import { MAX_IN_FLIGHT, type Supplier } from '../batching/supplier.js';
import { Run } from '../id/run.js';
import type { Scheme } from '../id/scheme.js';
import { type Grant, LEAD_MS, millisecondStream, type Store, type Stream } from '../store/store.js';
import { checkTime } from './time-limits.js';

const MAX_SLEEP_MS = 100;

/** How far a process's IDs of one scheme have come. */
export interface Progress {
  lastId: bigint;
  shard: number;
  reachedMs: number;
}

/** What a request must wait for, if anything. */
export type Prepare = () => Promise<void> | undefined;

/** `ordered` and `timestamp`: every batch is a grant of the store's clock, written in a scheme. */
export class Grants implements Supplier {
  readonly maxCount: number;
  readonly maxInFlight = MAX_IN_FLIGHT;
  /** No request is sent before this has resolved. */
  after: Promise<void> | undefined = undefined;
  private readonly stream: Stream;
  /** The monotonic time by which the clock will have made what has been asked for. */
  private madeAt = 0;

  /** Unless `strict`, IDs from different hosts keep their order only to the millisecond. */
  constructor(
    private readonly store: Store,
    private readonly scheme: Scheme,
    private readonly strict: boolean,
    private readonly monitor: Monitor,
    private readonly progress: Progress,
    private readonly prepare?: Prepare,
  ) {
    this.stream = millisecondStream(scheme.stream, scheme.sequences);
    this.maxCount = scheme.sequences * LEAD_MS;
  }

  async supply(count: number, deadline: Deadline): Promise<readonly Run[]> {
    const { clock } = this.store;
    if (this.after) await this.after;
    const preparing = this.prepare?.();
    if (preparing) await preparing;
    // Requests are spaced at the layout's rate. Sent together, all but the first would get nothing.
    const at = clock.monotonicMs();
    const waitMs = this.madeAt - at;
    this.madeAt = Math.max(this.madeAt, at) + count / this.scheme.sequences;
    if (waitMs > 1) await clock.sleep(waitMs - 1);

    const grant = await this.store.grant(this.stream, count, this.progress.reachedMs, deadline);
    if (grant.count > 0) return this.runsOf(grant);
    await clock.sleep(Math.min(grant.waitMs, MAX_SLEEP_MS));
    return [];
  }

  private runsOf(grant: Grant): Run[] {
    const { scheme, progress } = this;
    const runs: Run[] = [];
    const shard = scheme.orderedShard(grant);
    for (let { tick, position, count: left } = grant; left > 0; tick++, position = 0) {
      checkTime(scheme, tick, this.monitor);
      const length = Math.min(left, scheme.sequences - position);
      const run = new Run(scheme.compose(tick, shard, position), scheme.partitions, length);
      left -= length;
      if (this.strict ? run.first > progress.lastId : tick >= progress.reachedMs) {
        runs.push(run);
        progress.lastId = run.first;
        progress.shard = shard;
        progress.reachedMs = Math.max(progress.reachedMs, tick);
      } else if (shard !== progress.shard) {
        // After a change of host, the new shard can be lower within the same millisecond. The next one will do.
        progress.reachedMs = Math.max(progress.reachedMs, tick + 1);
      }
    }
    return runs;
  }
}
