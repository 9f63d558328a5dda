import type { PendingCalls } from '../batching/waiters.js';
import type { IdGenError } from '../errors.js';
import type { LedgerClient } from '../ledger/client.js';
import type { CounterRule } from '../ledger/counter-row.js';
import type { TagMarks } from '../ledger/marks.js';
import type { Home } from '../pins/homes.js';
import type { OlderCounters } from '../pins/migrations/counters.js';
import type { Deadline } from '../plumbing/deadline.js';
import type { LruCache } from '../plumbing/lru-cache.js';
import { Counter } from './counter.js';
import { composed } from './scopes.js';
import type { Series } from './series.js';

/** The counters of one tag. A process keeps those that it has used lately. */
export class TagCounters {
  readonly tag: string;
  /** Keeps apart the tags of the option `default`, which share `recent`. */
  private readonly keyPrefix: string;

  constructor(
    readonly home: Home,
    readonly rule: CounterRule,
    readonly ledger: LedgerClient,
    readonly marks: TagMarks,
    private readonly older: OlderCounters,
    private readonly recent: LruCache<Counter>,
    readonly pending: PendingCalls,
  ) {
    this.tag = home.tag;
    this.keyPrefix = home.isDeclared ? '' : `${home.tag.length} ${home.tag}`;
  }

  /** A scope has no spaces at its start, and all its spellings are one counter. */
  of(scope: string, period: string, series?: Series): Counter {
    const name = this.keyPrefix + composed(scope);
    const rule = series?.rule ?? this.rule;
    const key =
      rule.start !== this.rule.start || rule.first
        ? ` ${period}+${rule.first ?? rule.start} ${name}`
        : period
          ? ` ${period} ${name}`
          : name;
    return this.recent.get(key, () => this.create(scope, period, series));
  }

  /** One that is not kept. */
  create(scope: string, period: string, series?: Series): Counter {
    const { tag, ledger, marks, home, older } = this;
    const rule = series?.rule ?? this.rule;
    return new Counter({ tag, scope, period }, rule, ledger, marks, home, older, series?.periods?.longestMs);
  }

  /** Why the tag's calls wait, if a store is the cause. */
  readonly whyLate = (): IdGenError | undefined => this.marks.whyLate() ?? this.ledger.whyLate();

  /** Runs a method that issues nothing, such as `peek`, under one deadline. */
  control<T>(work: (deadline: Deadline) => Promise<T>): Promise<T> {
    const deadline = this.ledger.retryPolicy.deadline();
    return this.pending.inTime(work(deadline), () => deadline.lastError ?? this.whyLate());
  }

  /** Drops what this process remembers of these scopes. */
  evict(scopes: readonly string[]): void {
    this.recent.deleteIf(({ name }) => name.tag === this.tag && scopes.includes(name.scope));
  }
}
