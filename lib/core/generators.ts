import { Batcher } from '../batching/batcher.js';
import { LruCache } from '../batching/lru-cache.js';
import { closedError } from '../batching/deadline.js';
import type { Supplier } from '../batching/supplier.js';
import { readTag } from '../options/call.js';
import { DEFAULT_TAG } from '../options/names.js';
import type { Generator } from '../strategies/generator.js';
import type { Context, Services } from '../strategies/strategy.js';
import { checkTime } from '../strategies/time-limits.js';
import type { Inspector } from './inspector.js';
import { allDeclared, declarationOf, type Declarations } from './settings.js';

/** At least this many of the latest undeclared tags keep their generator, and at most twice as many. */
const RECENT_TAGS = 10_000;

/** The generator of each tag. */
export class Generators {
  private readonly declared = new Map<unknown, Generator>();
  private readonly undeclared = new LruCache<Generator>(RECENT_TAGS);
  private readonly shared = new Map<unknown, unknown>();
  /** The last look-up, which saves a loop all others. */
  private lastTag: unknown = undefined;
  private last: Generator | undefined = undefined;
  private closed = false;

  constructor(
    private readonly declarations: Declarations,
    private readonly inspector: Inspector,
    private readonly services: Services,
  ) {
    for (const [tag] of allDeclared(declarations)) {
      if (!this.declared.has(tag)) this.declared.set(tag, this.create(tag));
    }
  }

  of(tag: unknown): Generator {
    if (tag === this.lastTag && this.last !== undefined) return this.last;
    if (this.closed) throw closedError();
    const generator = this.declared.get(tag === undefined ? DEFAULT_TAG : tag) ?? this.find(readTag(tag));
    this.lastTag = tag;
    return (this.last = generator);
  }

  /** `nowMs` is the store's time. */
  checkTime(nowMs: number): void {
    for (const { format } of this.declared.values()) {
      if (format.scheme) checkTime(format.scheme, nowMs, this.services.monitor);
    }
  }

  async open(): Promise<void> {
    await Promise.all([...this.declared.values()].map((generator) => generator.open()));
  }

  /** How long the tags that live on tickets would go on without the store, if there are any. */
  coverMs(): number | undefined {
    const covers = [...this.declared.values()].flatMap((generator) => generator.supplier?.coverMs?.() ?? []);
    return covers.length > 0 ? Math.min(...covers) : undefined;
  }

  refuseCalls(): void {
    this.closed = true;
    this.last = undefined;
  }

  async finish(): Promise<void> {
    await Promise.all(this.suppliers().map(async (supplier) => supplier.finish?.()));
  }

  close(): void {
    for (const supplier of this.suppliers()) supplier.close?.();
  }

  private suppliers(): Supplier[] {
    return [
      ...new Set(
        [...this.declared.values(), ...this.undeclared.values()].flatMap(({ supplier }) => supplier ?? []),
      ),
    ];
  }

  private find(tag: string): Generator {
    return this.declared.get(tag) ?? this.undeclared.get(tag, () => this.create(tag));
  }

  private create(tag: string): Generator {
    const { strategy, settings } = declarationOf(this.declarations, tag);
    const { pending, monitor } = this.services;
    const { format } = this.inspector.formatOf(tag);
    const context: Context = {
      ...this.services,
      tag,
      strategy,
      format,
      checkScope: (scope) => this.inspector.opaqueScopes.check(scope, format),
      batcher: (supplier) => new Batcher(supplier, pending, monitor, monitor.issuedBy(strategy.name)),
      shared: (key, create) => this.share(key, create),
    };
    return strategy.create(settings, context);
  }

  private share<Value>(key: unknown, create: () => Value): Value {
    if (!this.shared.has(key)) this.shared.set(key, create());
    return this.shared.get(key) as Value;
  }
}
