import { IdGenError, quote } from '../errors.js';
import { DEFAULT_TAG } from '../options/names.js';
import type { Clock } from '../plumbing/clock.js';
import { LruCache } from '../plumbing/lru-cache.js';
import { Once, singleFlight } from '../plumbing/once.js';
import { type LedgerBinding, VERIFY_MS } from './ledger-binding.js';
import type { Pins } from './pins.js';

const RECENT_TAGS = 10_000;

/** One counting tag's tie to this app's ledger. */
export class Home {
  /** Whether the tag has counted under `ledger: 'redis'`. It is `undefined` until a Redis has said. */
  hasCountedInRedis: boolean | undefined = undefined;
  /** Set from when Redis names another ledger for the tag until it names this one again. */
  refusal: IdGenError | undefined = undefined;
  /** False while the tag is being bound, which may take a move's wait, and where Redis was away then. */
  private isBound = false;
  /** The latest check that the ledger has not moved away, and the monotonic time at which it was sent. */
  private verified = { at: -Infinity, done: Promise.resolve(), isDone: true };

  constructor(
    readonly tag: string,
    readonly isDeclared: boolean,
    private readonly binding: LedgerBinding,
    private readonly pins: Pins,
    private readonly clock: Clock,
  ) {}

  /** A tag that this app does not declare may have been declared by a later deploy, with pins that this app has not read. */
  private readonly opening = new Once(async () => {
    if (!this.isDeclared) {
      if (!this.binding.onlyChecks) await this.pins.noteDefaultOn(this.tag);
      await this.pins.refresh();
    }
    await this.bind();
  });

  get isOpen(): boolean {
    return this.opening.isDone;
  }

  /** Binds the tag before its first number. After a refusal, each call tries again. */
  open(): Promise<void> {
    return this.opening.run();
  }

  /** What a try that begins now must wait for, if anything. It fails while no Redis answers. */
  verify(): Promise<void> | undefined {
    const at = this.clock.monotonicMs();
    if (at > this.verified.at + VERIFY_MS) {
      const done = this.confirm().then(
        () => void (verified.isDone = true),
        (error: unknown) => {
          verified.at = -Infinity;
          this.refuse(error);
        },
      );
      const verified = (this.verified = { at, done, isDone: false as boolean });
    }
    return this.verified.isDone ? undefined : this.verified.done;
  }

  /** After Redis may have lost the binding. If another ledger has taken the tag meanwhile, its calls are refused. */
  async rebind(): Promise<void> {
    if (!this.isOpen && !this.refusal) return;
    await this.bind().catch((error: unknown) => {
      if (!this.refusal) throw error;
    });
  }

  private async confirm(): Promise<void> {
    if ((await this.binding.verify(this.tag)) && this.isBound) return;
    await this.bind();
    if (this.isBound) return;
    throw new IdGenError('STORE_UNAVAILABLE', `Redis has yet to note the ledger of ${quote(this.tag)}.`);
  }

  private readonly bind = singleFlight(async () => {
    this.isBound = false;
    const hasCounted = await this.binding.bind(this.tag, this.isDeclared).catch(this.refuse);
    this.isBound = hasCounted !== undefined;
    // Only Redis can lift a refusal. Its silence does not.
    if (!this.isBound && this.refusal) throw this.refusal;
    this.refusal = undefined;
    this.hasCountedInRedis = hasCounted ?? this.hasCountedInRedis;
  });

  private readonly refuse = (error: unknown): never => {
    if (error instanceof IdGenError && error.facts.tag === this.tag) {
      this.refusal = error;
      this.opening.reset();
    }
    throw error;
  };
}

/** The home of each tag that counts: the declared ones are bound at boot, and others at their first call. */
export class Homes {
  private readonly declared: Map<string, Home>;
  private readonly undeclared = new LruCache<Home>(RECENT_TAGS);

  constructor(
    tags: readonly string[],
    private readonly defaultCounts: boolean,
    private readonly binding: LedgerBinding,
    private readonly pins: Pins,
    private readonly clock: Clock,
  ) {
    this.declared = new Map(tags.map((tag) => [tag, new Home(tag, true, binding, pins, clock)]));
  }

  get isAnyRefused(): boolean {
    return [...this.declared.values()].some(({ refusal }) => refusal);
  }

  of(tag: string): Home {
    const create = (): Home => new Home(tag, false, this.binding, this.pins, this.clock);
    return this.declared.get(tag) ?? this.undeclared.get(tag, create);
  }

  /** Throws what refuses this app, and writes nothing. */
  async check(): Promise<void> {
    if (this.defaultCounts) await this.binding.checkDefault(DEFAULT_TAG);
    await Promise.all([...this.declared.keys()].map((tag) => this.binding.check(tag)));
  }

  async open(): Promise<void> {
    if (this.defaultCounts) await this.binding.bindDefault();
    await Promise.all([...this.declared.values()].map((home) => home.open()));
  }

  /** Puts back what Redis has lost. */
  async recheck(): Promise<void> {
    if (this.defaultCounts) await this.binding.bindDefault();
    for (const home of [...this.declared.values(), ...this.undeclared.values()]) await home.rebind();
  }
}
