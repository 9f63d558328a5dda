import type { Clock } from '../plumbing/clock.js';
import { LruCache } from '../plumbing/lru-cache.js';
import type { Log } from '../plumbing/monitor.js';
import { Once } from '../plumbing/once.js';
import { IdGenError, quote } from '../errors.js';
import type { LedgerClient } from '../ledger/client.js';
import { DEFAULT_TAG } from '../options/names.js';
import type { Fields } from '../redis/servers.js';
import { LedgerBinding, VERIFY_MS } from './ledger-binding.js';
import type { Pins } from './pins.js';

const RECENT_TAGS = 10_000;
/** This field is set in a Redis whose namespace no release before format 3 has used. */
const NO_OLDER_APPS = 'pin:born';

/** Whether a tag's counters may have numbers under `ledger: 'redis'`, or in the blocks of an earlier release. */
export type RedisPast = 'never' | 'maybe' | 'certainly';

/** One counting tag's tie to its ledger. */
export class Home extends Once {
  past: RedisPast = 'maybe';
  /** False where Redis was away during the last try to bind it. */
  isBound = false;
  /** Set while Redis has the tag for another ledger. */
  isRefused = false;
  /** The latest check that the ledger has not moved away, and the monotonic time at which it was sent. */
  verified = { at: -Infinity, done: Promise.resolve(), isDone: true };

  constructor(
    readonly tag: string,
    bind: (home: Home) => Promise<void>,
  ) {
    super(() => bind(this));
  }
}

/** Ties each tag that counts to this app's ledger: the declared ones at boot, and others at their first call. */
export class Homes {
  readonly binding: LedgerBinding;
  private readonly declared = new Map<string, Home>();
  private readonly undeclared = new LruCache<Home>(RECENT_TAGS);
  /** Whether no earlier release has used the namespace in Redis. Its apps did not note which tags they counted there. */
  private hasNoOlderApps = false;

  constructor(
    tags: readonly string[],
    private readonly defaultCounts: boolean,
    private readonly pins: Pins,
    private readonly fields: Fields,
    private readonly ledger: LedgerClient | undefined,
    clock: Clock,
    log: Log,
  ) {
    this.binding = new LedgerBinding(fields, ledger?.identity, clock, log);
    for (const tag of tags) this.declared.set(tag, new Home(tag, (home) => this.bind(home)));
  }

  get isAnyRefused(): boolean {
    return [...this.declared.values()].some(({ isRefused }) => isRefused);
  }

  /** A tag that this app does not declare may have been declared by a later deploy, with pins that this app has not read. */
  of(tag: string): Home {
    const bind = (home: Home): Promise<void> => this.pins.refresh().then(() => this.bind(home));
    return this.declared.get(tag) ?? this.undeclared.get(tag, () => new Home(tag, bind));
  }

  /** Throws what refuses this app, and writes nothing. The first call must come before Redis gets its state. */
  async check(): Promise<void> {
    await this.checkingForOlderApps.run();
    if (this.defaultCounts) await this.binding.checkDefault(DEFAULT_TAG);
    await Promise.all([...this.declared.keys()].map((tag) => this.binding.check(tag)));
  }

  private readonly checkingForOlderApps = new Once(async () => {
    const [formats, flags] = await Promise.all([this.fields.ask('format'), this.fields.ask(NO_OLDER_APPS)]);
    this.hasNoOlderApps = formats.length > 0 && formats.every((format, at) => !format || flags[at]);
  });

  async open(counts: boolean): Promise<void> {
    const { ledger } = this;
    // Redis can lose its clock key alone, and then looks new. So the ledger remembers that older apps have been there.
    if (ledger && counts) {
      const row = ledger.row('older redis');
      const hasHosts = (await this.fields.ask(NO_OLDER_APPS)).length > 0;
      if (await ledger.recall(row)) this.hasNoOlderApps = false;
      else if (!this.hasNoOlderApps && hasHosts) await ledger.raise(row, 1n);
    }
    await this.writeFields();
    await Promise.all([...this.declared.values()].map((home) => home.run()));
  }

  /** Puts back what Redis has lost. A tag that another ledger has taken meanwhile is refused from now on. */
  async recheck(): Promise<void> {
    await this.writeFields();
    const homes = [...this.declared.values(), ...this.undeclared.values()];
    for (const home of homes.filter(({ isDone, isRefused }) => isDone || isRefused)) {
      await this.bind(home).catch((error: unknown) => {
        if (!home.isRefused) throw error;
      });
    }
  }

  /** What a try that begins at the monotonic time `at` must wait for, if anything. It fails while no Redis answers. */
  verify(home: Home, at: number): Promise<void> | undefined {
    if (at > home.verified.at + VERIFY_MS) {
      const done = this.confirm(home).then(
        () => void (verified.isDone = true),
        (error: unknown) => {
          verified.at = -Infinity;
          this.refuse(home, error);
        },
      );
      const verified = (home.verified = { at, done, isDone: false as boolean });
    }
    return home.verified.isDone ? undefined : home.verified.done;
  }

  private async confirm(home: Home): Promise<void> {
    if ((await this.binding.verify(home.tag)) && home.isBound) return;
    await this.bind(home);
    if (home.isBound) return;
    throw new IdGenError('STORE_UNAVAILABLE', `Redis has yet to note the ledger of ${quote(home.tag)}.`);
  }

  private async writeFields(): Promise<void> {
    if (this.defaultCounts) await this.binding.bindDefault();
    if (this.hasNoOlderApps) await this.fields.ask(NO_OLDER_APPS, () => '3');
  }

  private async bind(home: Home): Promise<void> {
    const { misses } = this.fields;
    try {
      if (!this.declared.has(home.tag)) await this.binding.checkDefault(home.tag);
      const hasCounted = await this.binding.bind(home.tag);
      if (hasCounted !== undefined)
        home.past = hasCounted ? 'certainly' : this.hasNoOlderApps ? 'never' : 'maybe';
      home.isRefused = false;
      home.isBound = this.fields.misses === misses;
    } catch (error) {
      this.refuse(home, error);
    }
  }

  /** After a refusal, each call tries to bind the tag again. */
  private refuse(home: Home, error: unknown): never {
    if (error instanceof IdGenError && error.facts.tag === home.tag) {
      home.isRefused = true;
      home.reset();
    }
    throw error;
  }
}
