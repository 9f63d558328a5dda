import type { Clock } from '../../batching/clock.js';
import { memoize } from '../../batching/memoize.js';
import type { Monitor } from '../../batching/monitor.js';
import type { RetryPolicy } from '../../batching/deadline.js';
import { type IdGenError, isTransient } from '../../errors.js';
import type { LedgerClient } from '../../ledger/client.js';
import type { LedgerIdentity } from '../../ledger/identity.js';
import { DEFAULT_TAG } from '../../options/names.js';
import type { CounterStore } from '../../store/counters.js';
import type { Declaration } from '../strategy.js';
import { Auditor } from './auditor.js';
import { LedgerBinding } from './ledger-binding.js';
import { PinnedSettings } from './pinned-settings.js';

const RECHECK_MS = 1000;
/** With no ledger, an app can boot on a Redis that has just lost its pins, and learn only later that its own clash. */
const WATCH_MS = 10_000;

interface Parts {
  readonly namespace: string;
  readonly counters: CounterStore;
  readonly clock: Clock;
  readonly ledger: LedgerClient | undefined;
  readonly retryPolicy: RetryPolicy;
  readonly monitor: Monitor;
}

/** Keeps an app's settings, its Redis and its ledger from disagreeing in a way that could repeat an ID. */
export class Safeguards {
  readonly identity: LedgerIdentity | undefined;
  readonly binding: LedgerBinding;
  readonly auditor: Auditor | undefined;
  /** Called when `refusalOf` may answer differently. */
  onChange = (): void => undefined;
  private readonly pins: PinnedSettings;
  private readonly counting: string[];
  private refusals = new Map<string, IdGenError>();
  private cancelRecheck: (() => void) | undefined = undefined;
  private cancelWatch: (() => void) | undefined = undefined;
  private recheckedAt = -Infinity;
  private isChecked = false;

  /** Each declared tag, and under `''` the option `default`. */
  private readonly declarations: ReadonlyMap<string, Declaration>;

  constructor(
    declared: { generators: ReadonlyMap<string, Declaration>; default: Declaration | undefined },
    private readonly parts: Parts,
  ) {
    const { namespace, counters, clock, ledger } = parts;
    const declarations = new Map(declared.generators);
    this.declarations = declared.default ? declarations.set('', declared.default) : declarations;
    const pinned = [...declarations].flatMap(([tag, { strategy, settings }]) => {
      const pin = strategy.pinned?.(settings);
      return pin ? [[tag, pin] as const] : [];
    });
    this.counting = [...declarations].flatMap(([tag, { strategy }]) =>
      strategy.needs === 'ledger' ? tag : [],
    );
    this.pins = new PinnedSettings(new Map(pinned), namespace, counters, clock, ledger);
    this.identity = ledger?.identity;
    this.binding = new LedgerBinding(counters, this.identity);
    this.auditor = ledger && new Auditor(ledger, clock, () => this.recheck());
  }

  /** Throws what would refuse this app. It writes nothing. */
  async check(): Promise<void> {
    const tags = this.counting.filter((tag) => tag || !this.identity);
    await this.pins.load().finally(() => this.throwRefusal());
    await Promise.all(tags.map((tag) => this.binding.check(tag || DEFAULT_TAG, tag !== '')));
  }

  /**
   * Checks, lets the store make its first writes with `admitStore`, and then makes its own. So a refused boot changes
   * nothing. A ledger that is away does not stop the boot here: counters wait for it.
   */
  async open(admitStore: () => Promise<void>): Promise<void> {
    const deferIfAway = (error: unknown): false => {
      if (!isTransient(error)) throw error;
      this.recheck();
      return false;
    };
    this.isChecked = await this.check().then(() => true, deferIfAway);
    await admitStore();
    if (this.isChecked) await this.ready().catch(deferIfAway);
    this.throwRefusal();
    if (!this.parts.ledger && this.pins.declared.size > 0) this.watch();
    this.parts.monitor.onStateLoss = () => {
      this.recheck();
      this.auditor?.checkAll();
    };
  }

  /** Resolves once a tag that counts may be served. */
  async admit(tag: string): Promise<void> {
    await this.ready();
    const refusal = this.refusalOf(tag);
    if (refusal) throw refusal;
    if (this.declarations.has(tag)) return;
    // Two services may each have a default that counts, and the boot alone uses the tag `default`.
    if (!this.identity) await this.binding.check(tag, false);
    else if (tag !== DEFAULT_TAG) await this.binding.bind(tag);
  }

  isDeclared(tag: string): boolean {
    return this.declarations.has(tag);
  }

  refusalOf(tag: string): IdGenError | undefined {
    if (this.declarations.has(tag)) return this.refusals.get(tag);
    return this.refusals.get('') ?? this.pins.refusalOfUndeclared(tag);
  }

  /** Soon puts back what Redis or the ledger has lost, and refuses the tags that now clash. */
  recheck(): void {
    const { clock, retryPolicy } = this.parts;
    if (this.cancelRecheck || retryPolicy.closed) return;
    this.cancelRecheck = clock.later(Math.max(0, this.recheckedAt + RECHECK_MS - clock.monotonicMs()), () => {
      [this.cancelRecheck, this.recheckedAt] = [undefined, clock.monotonicMs()];
      this.restore().then(
        () => this.refusals.size > 0 && this.recheck(),
        (error: unknown) => isTransient(error) && this.recheck(),
      );
    });
  }

  /** The last checks, at shutdown. */
  async finish(): Promise<void> {
    await this.auditor?.finish();
    // The audit has found a loss, or Redis has had one, and nothing has been put back yet.
    const isDue = this.cancelRecheck !== undefined && !this.parts.ledger?.lastError;
    if (isDue) await this.restore().catch(() => undefined);
  }

  close(): void {
    this.cancelRecheck?.();
    this.cancelWatch?.();
    this.auditor?.close();
  }

  private readonly ready = memoize(async (): Promise<void> => {
    if (!this.isChecked) await this.pins.load();
    await this.remember();
  });

  private watch(): void {
    this.cancelWatch = this.parts.clock.later(WATCH_MS, () => {
      this.recheck();
      this.watch();
    });
  }

  private async restore(): Promise<void> {
    await this.identity?.restore();
    await this.pins.load();
    await this.remember();
  }

  /** Writes this app's settings and its ledger's name wherever they are missing, and refuses the tags that clash. */
  private async remember(): Promise<void> {
    await this.pins.save();
    const refusals = this.pins.refusals();
    for (const [tag, { message }] of refusals)
      if (!this.refusals.has(tag)) this.parts.monitor.log.warn(message);
    this.refusals = refusals;
    this.onChange();
    await Promise.all(this.counting.map((tag) => this.binding.bind(tag || undefined)));
  }

  private throwRefusal(): void {
    for (const refusal of this.pins.refusals().values()) throw refusal;
  }
}
