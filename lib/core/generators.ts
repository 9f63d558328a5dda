import type { Supplier } from '../batching/supplier.js';
import { closedError } from '../errors.js';
import type { Generator } from '../generators/generator.js';
import type { Declaration, Strategy } from '../generators/strategy.js';
import type { Scheme } from '../id/scheme.js';
import { readTag } from '../options/call.js';
import { DEFAULT_TAG } from '../options/names.js';
import { UNDECLARED } from '../pins/pin.js';
import { LruCache } from '../plumbing/lru-cache.js';
import type { Inspector } from './inspector.js';
import { allDeclared, declarationOf, type Declarations } from './settings.js';

/** At least this many of the latest undeclared tags keep their generator, and at most twice as many. */
const RECENT_TAGS = 10_000;

/** The generator of each tag. */
export class Generators {
  private readonly declared = new Map<unknown, Generator>();
  private readonly undeclared = new LruCache<Generator>(RECENT_TAGS);
  /** Those that are opened at boot. */
  private readonly booted: Generator[];
  /** The last look-up, which saves a loop all others. */
  private lastTag: unknown = undefined;
  private last: Generator | undefined = undefined;
  private closed = false;

  constructor(
    private readonly declarations: Declarations,
    private readonly inspector: Inspector,
    private readonly sources: Record<Strategy['needs'], object>,
  ) {
    for (const [tag] of allDeclared(declarations)) {
      if (!this.declared.has(tag)) this.declared.set(tag, this.create(tag));
    }
    this.booted = [...this.declared.values()];
    // A tag named `default` hides the option of that name, whose other tags still need their tickets.
    if (declarations.default?.strategy.needs === 'clock' && declarations.generators.has(DEFAULT_TAG))
      this.booted.push(this.create(UNDECLARED, declarations.default));
  }

  of(tag: unknown): Generator {
    if (tag === this.lastTag && this.last !== undefined) return this.last;
    if (this.closed) throw closedError();
    const generator = this.declared.get(tag === undefined ? DEFAULT_TAG : tag) ?? this.find(readTag(tag));
    this.lastTag = tag;
    return (this.last = generator);
  }

  schemes(): Scheme[] {
    return this.booted.flatMap(({ format }) => format.scheme ?? []);
  }

  async open(): Promise<void> {
    await Promise.all(this.booted.map((generator) => generator.open()));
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
      ...new Set([...this.booted, ...this.undeclared.values()].flatMap(({ supplier }) => supplier ?? [])),
    ];
  }

  private find(tag: string): Generator {
    return this.declared.get(tag) ?? this.undeclared.get(tag, () => this.create(tag));
  }

  private create(name: string, declaration: Declaration = declarationOf(this.declarations, name)): Generator {
    const { strategy, settings } = declaration;
    const format =
      name === UNDECLARED
        ? strategy.format(settings, this.declarations.layout, name)
        : this.inspector.formatOf(name).format;
    return strategy.create(settings, { name, strategy, format }, this.sources[strategy.needs]);
  }
}
