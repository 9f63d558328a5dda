import { LruCache } from '../batching/lru-cache.js';
import type { Log } from '../batching/monitor.js';
import { Once } from '../batching/once.js';
import { IdGenError } from '../errors.js';
import type { LedgerClient } from '../ledger/client.js';
import type { Fields } from '../store/counters.js';
import { LedgerBinding } from './ledger-binding.js';

const RECENT_TAGS = 10_000;
/** Set in a Redis whose namespace no release before format 3 has used. */
const BORN = 'pin:born';

/** Whether a tag's counters may have numbers under `ledger: 'redis'`, or in the blocks of an earlier release. */
export type RedisPast = 'never' | 'maybe' | 'certainly';

/** One counting tag's tie to its ledger. */
export class Home extends Once {
  past: RedisPast = 'maybe';
  /** Set while Redis has the tag for another ledger. */
  isRefused = false;

  constructor(
    readonly tag: string,
    readonly mayShare: boolean,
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
  /** Whether every app that has used the namespace in Redis says which tags it counts there. */
  private isBorn = false;

  constructor(
    tags: readonly string[],
    private readonly fields: Fields,
    private readonly ledger: LedgerClient | undefined,
    log: Log,
  ) {
    this.binding = new LedgerBinding(fields, ledger?.identity, log);
    for (const tag of tags) this.declared.set(tag, this.create(tag));
  }

  get isAnyRefused(): boolean {
    return [...this.declared.values()].some(({ isRefused }) => isRefused);
  }

  /** With `mayShare`, an undeclared tag is not refused for counting in another database too. */
  of(tag: string, mayShare = false): Home {
    return this.declared.get(tag) ?? this.undeclared.get(tag, () => this.create(tag, mayShare));
  }

  /** For the boot, before the store's first write. Throws what refuses this app, and writes nothing. */
  async check(): Promise<void> {
    const [formats, born] = await Promise.all([this.fields.ask('format'), this.fields.ask(BORN)]);
    this.isBorn = formats.length > 0 && formats.every((format, at) => !format || born[at]);
    await Promise.all([...this.declared.keys()].map((tag) => this.binding.check(tag)));
  }

  async open(counts: boolean): Promise<void> {
    const { ledger } = this;
    // Redis can lose its clock key alone, and then looks new. So the ledger remembers a namespace that was not.
    if (ledger && counts) {
      const row = ledger.row('older redis');
      const hasHosts = (await this.fields.ask(BORN)).length > 0;
      if (!this.isBorn && hasHosts) await ledger.raise(row, 1n);
      else if (this.isBorn) this.isBorn = (await ledger.read(row)) === 0n;
    }
    await this.writeBorn();
    await Promise.all([...this.declared.values()].map((home) => home.run()));
  }

  /** Puts back what Redis has lost. A tag that another ledger has taken meanwhile is refused from now on. */
  async recheck(): Promise<void> {
    await this.writeBorn();
    const homes = [...this.declared.values(), ...this.undeclared.values()];
    for (const home of homes.filter(({ isDone, isRefused }) => isDone || isRefused)) {
      await this.bind(home).catch((error: unknown) => {
        if (!home.isRefused) throw error;
        home.reset();
      });
    }
  }

  private async writeBorn(): Promise<void> {
    if (this.isBorn) await this.fields.ask(BORN, () => '3');
  }

  private create(tag: string, mayShare = false): Home {
    return new Home(tag, mayShare && this.ledger !== undefined, (home) => this.bind(home));
  }

  private async bind(home: Home): Promise<void> {
    try {
      const hasCounted = await this.binding.bind(home.tag);
      if (hasCounted !== undefined) home.past = hasCounted ? 'certainly' : this.isBorn ? 'never' : 'maybe';
      home.isRefused = false;
    } catch (error) {
      const isRefusal = error instanceof IdGenError && error.facts.tag === home.tag;
      if (isRefusal && home.mayShare) return;
      home.isRefused ||= isRefusal;
      throw error;
    }
  }
}
