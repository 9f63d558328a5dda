import { Batcher } from '../batching/batcher.js';
import type { PendingCalls } from '../batching/waiters.js';
import { BatchedGenerator, type Generator, type Tag } from '../generators/generator.js';
import type { Layout } from '../id/layout.js';
import type { Scheme } from '../id/scheme.js';
import type { Pins } from '../pins/pins.js';
import type { Clock } from '../plumbing/clock.js';
import { getOrAdd } from '../plumbing/lru-cache.js';
import type { RetryPolicy } from '../plumbing/retry.js';
import { GrantGenerator, Grants, type Progress } from './grants.js';
import type { Hosts } from './hosts.js';
import { Snowflake } from './snowflake/supplier.js';
import { TicketKeeper } from './snowflake/ticket-keeper.js';

/** Makes an app's generators of `ordered`, `timestamp` and `snowflake`. Tags whose IDs come from one space share a batcher. */
export class TimedIds {
  private readonly batchers = new Map<string, Batcher>();
  private readonly progress = new Map<string, Progress>();
  private readonly keepers: TicketKeeper[] = [];

  constructor(
    readonly layout: Layout,
    private readonly hosts: Hosts,
    private readonly pins: Pins,
    private readonly clock: Clock,
    private readonly pending: PendingCalls,
    private readonly retryPolicy: RetryPolicy,
  ) {}

  /** With `isPinned`, the tag's setting is pinned before its first ID. The tags of the option `default` share that pin. */
  granted(tag: Tag, scheme: Scheme, isPinned = false): Generator {
    const { hosts, pins, clock, pending } = this;
    const space = `${scheme.stream} from ${scheme.startMs}`;
    const progress = getOrAdd(this.progress, space, () => ({ lastId: -1n, shard: -1, reachedMs: 0 }));
    const owner = pins.ownerOf(tag.name);
    const pin = (): Promise<void> | undefined => (pins.isBound(owner) ? undefined : pins.bind(owner));
    const create = (after?: Promise<void>): Batcher => {
      const grants = new Grants(
        hosts,
        scheme,
        progress,
        clock,
        pending.monitor,
        after,
        isPinned ? pin : undefined,
      );
      return new Batcher(grants, pending, tag.strategy.name);
    };
    const shared = getOrAdd(this.batchers, isPinned ? `${space} for ${owner}` : space, create);
    const bulk = { create, maxCount: scheme.sequences * pending.timeoutMs };
    return new GrantGenerator(tag, clock, shared, scheme, bulk, isPinned ? pins : undefined);
  }

  snowflake(tag: Tag, maxBorrowMs: number): Generator {
    const { layout, clock, pending } = this;
    const batcher = getOrAdd(this.batchers, `snowflake ${maxBorrowMs}`, () => {
      const keeper = new TicketKeeper(this.hosts, layout, clock, this.retryPolicy);
      this.keepers.push(keeper);
      const supplier = new Snowflake(keeper, layout, maxBorrowMs, clock, pending.monitor);
      return new Batcher(supplier, pending, tag.strategy.name);
    });
    return new BatchedGenerator(tag, clock, batcher);
  }

  /** How long the `snowflake` tags would go on without a host, if there are any. */
  coverMs(): number | undefined {
    return this.keepers.length > 0 ? Math.min(...this.keepers.map((keeper) => keeper.coverMs())) : undefined;
  }
}
