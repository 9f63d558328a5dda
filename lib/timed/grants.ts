// `ordered` and `timestamp`: every batch is a grant of a host's clock, written in a scheme.
import type { Batcher } from '../batching/batcher.js';
import { MAX_IN_FLIGHT, type Supplier } from '../batching/supplier.js';
import { IdGenError } from '../errors.js';
import { BatchedGenerator, type Tag } from '../generators/generator.js';
import { type Formatter, type IdType, Run } from '../id/run.js';
import type { Scheme } from '../id/scheme.js';
import type { Call } from '../options/call.js';
import type { Pins } from '../pins/pins.js';
import type { Clock } from '../plumbing/clock.js';
import type { Deadline } from '../plumbing/deadline.js';
import type { Monitor } from '../plumbing/monitor.js';
import type { Hosts } from './hosts.js';
import { type Grant, LEAD_MS, millisecondStream, type Stream } from './stream.js';
import { checkTime } from './time-limits.js';

/** A call whose IDs take the clock longer than this to make is a bulk call. */
const BULK_MS = 8;
const MAX_SLEEP_MS = 100;

/** How far a process's IDs of one scheme have come. */
export interface Progress {
  lastId: bigint;
  shard: number;
  reachedMs: number;
}

/** A tag's calls wait in a batcher that other tags share. A bulk call moves the tag to one of its own for a while. */
export class GrantGenerator extends BatchedGenerator {
  private own: Batcher | undefined = undefined;

  /** `bulk.create` makes a batcher that sends nothing before `after`. `pins` is given where the tag has a setting to pin. */
  constructor(
    tag: Tag,
    clock: Clock,
    shared: Batcher,
    private readonly scheme: Scheme,
    private readonly bulk: { create(after: Promise<void>): Batcher; maxCount: number },
    private readonly pins: Pins | undefined,
  ) {
    super(tag, clock, shared);
  }

  override get busy(): boolean {
    return this.own?.busy ?? false;
  }

  /** Pinning the default's setting reads the pins again. They may then show that a later deploy has given this tag another. */
  protected override formatterFor(as: IdType, call: Call): Formatter {
    const { pins, tag } = this;
    const formatter = super.formatterFor(as, call);
    if (!pins || pins.isBound(tag.name)) return formatter;
    const check = (): void => {
      const refusal = !pins.isBound(tag.name) && pins.refusalOf(tag.name);
      if (refusal) throw refusal;
    };
    check();
    return { format: (run, index) => (check(), formatter.format(run, index)) };
  }

  protected override batcherFor(count: number): Batcher {
    const { scheme, bulk } = this;
    if (count > bulk.maxCount) {
      throw new IdGenError(
        'INVALID_ARGUMENT',
        `This tag has ${scheme.sequences} IDs a millisecond, so ${count} take longer than timeoutMs ` +
          `(${bulk.maxCount / scheme.sequences}). Ask for fewer at a time.`,
        { argument: 'count' },
      );
    }
    if (this.own?.busy) return this.own;
    if (count <= scheme.sequences * BULK_MS) return this.batcher;
    // The tag's earlier calls must get the lower IDs.
    return (this.own = bulk.create(this.batcher.afterWaiting()));
  }
}

export class Grants implements Supplier {
  readonly maxCount: number;
  readonly maxInFlight = MAX_IN_FLIGHT;
  private readonly stream: Stream;
  /** The monotonic time by which the clock will have made what has been asked for. */
  private madeAt = 0;

  /** No request is sent before `after` has resolved, or before what `prepare` returns. */
  constructor(
    private readonly hosts: Hosts,
    private readonly scheme: Scheme,
    private readonly progress: Progress,
    private readonly clock: Clock,
    private readonly monitor: Monitor,
    private readonly after: Promise<void> | undefined,
    private readonly prepare: (() => Promise<void> | undefined) | undefined,
  ) {
    this.stream = millisecondStream(scheme.stream, scheme.sequences);
    this.maxCount = scheme.sequences * LEAD_MS;
  }

  async supply(count: number, deadline: Deadline): Promise<readonly Run[]> {
    const { clock } = this;
    if (this.after) await this.after;
    const preparing = this.prepare?.();
    if (preparing) await preparing;
    // Requests are spaced at the layout's rate. Sent together, all but the first would get nothing.
    const at = clock.monotonicMs();
    const waitMs = this.madeAt - at;
    this.madeAt = Math.max(this.madeAt, at) + count / this.scheme.sequences;
    if (waitMs > 1) await clock.sleep(waitMs - 1);

    const grant = await this.hosts.grant(this.stream, count, this.progress.reachedMs, deadline);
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
      // Hosts that take turns keep the order of IDs only to the millisecond.
      if (this.hosts.inTurn ? tick >= progress.reachedMs : run.first > progress.lastId) {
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
