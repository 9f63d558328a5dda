import type { Clock } from '../plumbing/clock.js';
import type { RetryPolicy } from '../plumbing/retry.js';
import type { Monitor } from '../plumbing/monitor.js';
import { isTransient } from '../errors.js';
import type { LedgerClient } from '../ledger/client.js';
import { DEFAULT_TAG } from '../options/names.js';
import type { Fields } from '../redis/servers.js';
import { Homes } from './homes.js';
import { LedgerBinding } from './ledger-binding.js';
import { OlderApps } from './migrations/counters.js';
import { describeSetting, type Setting, UNDECLARED } from './pin.js';
import { Pins } from './pins.js';

const RECHECK_MS = 1000;
/**
 * With no database, the pins are read again this often. An app may have pinned its setting just after Redis lost the
 * older pins. It finds the clash once another app has put them back.
 */
const WATCH_MS = 10_000;

/** What must be remembered of a declaration. */
export interface Guarded {
  readonly setting: Setting | undefined;
  readonly counts: boolean;
}

/** Keeps an app's settings, its Redis and its ledger from disagreeing in a way that could repeat an ID. */
export class Safeguards {
  readonly pins: Pins;
  readonly homes: Homes;
  readonly olderApps: OlderApps;
  private readonly binding: LedgerBinding;
  private cancelRecheck: (() => void) | undefined = undefined;
  private recheckAt = Infinity;
  private recheckedAt = -Infinity;

  /** `declared` has each declared tag, and the option `default` as `UNDECLARED`. With `onlyChecks`, no tag is bound to the ledger. */
  constructor(
    private readonly declared: ReadonlyMap<string, Guarded>,
    onlyChecks: boolean,
    fields: Fields,
    private readonly ledger: LedgerClient | undefined,
    private readonly clock: Clock,
    private readonly retryPolicy: RetryPolicy,
    private readonly monitor: Monitor,
  ) {
    const settings = new Map([...declared].map(([tag, { setting }]) => [tag, setting]));
    const counting = [...declared].flatMap(([tag, { counts }]) => (counts && tag !== UNDECLARED ? tag : []));
    this.pins = new Pins(settings, fields, clock, ledger);
    this.olderApps = new OlderApps(fields, ledger);
    this.binding = new LedgerBinding(fields, ledger?.identity, onlyChecks, clock, monitor.log);
    this.homes = new Homes(
      counting,
      declared.get(UNDECLARED)?.counts ?? false,
      this.binding,
      this.pins,
      clock,
    );
  }

  /** Throws what would refuse this app. It writes nothing. */
  async check(): Promise<void> {
    await this.pins.check();
    await this.olderApps.check();
    await this.homes.check();
  }

  /** Once nothing has refused the boot. */
  async open(): Promise<void> {
    const counts = [...this.declared.values()].some(({ counts }) => counts);
    await Promise.all([this.pins.open(), this.olderApps.open(counts).then(() => this.homes.open())]);
    this.monitor.onStateLoss = () => this.recheck();
    this.watch();
  }

  /** What is remembered of a tag, as phrases. */
  async describe(tag: string): Promise<string[]> {
    const [pins, names] = await Promise.all([this.pins.of(pinTagsOf(tag)), this.binding.namesOf(tag)]);
    return [...pins.map((pin) => describeSetting(pin)), ...names.map((name) => `the ledger named ${name}`)];
  }

  /** To be called after `describe`. */
  async unpin(tag: string): Promise<void> {
    await this.pins.drop(pinTagsOf(tag));
    await this.binding.drop(tag);
  }

  close(): void {
    this.cancelRecheck?.();
  }

  /** Soon puts back what Redis or the ledger has lost, and refuses the tags that now clash. */
  private recheck(delayMs = RECHECK_MS): void {
    const { clock, retryPolicy } = this;
    const at = this.recheckedAt + delayMs;
    if (at >= this.recheckAt || retryPolicy.closed) return;
    this.cancelRecheck?.();
    this.recheckAt = at;
    this.cancelRecheck = clock.later(Math.max(0, at - clock.monotonicMs()), () => {
      [this.recheckAt, this.recheckedAt] = [Infinity, clock.monotonicMs()];
      void Promise.allSettled([this.pins.recheck(), this.olderApps.note(), this.homes.recheck()]).then(
        (results) => {
          const mustRetry = results.some(
            (result) => result.status === 'rejected' && isTransient(result.reason),
          );
          if (mustRetry || this.homes.isAnyRefused) this.recheck();
          else this.watch();
        },
      );
    });
  }

  private watch(): void {
    const { ledger, clock } = this;
    if (ledger || this.pins.isEmpty) return;
    if (this.recheckedAt === -Infinity) this.recheckedAt = clock.monotonicMs() - RECHECK_MS;
    this.recheck(WATCH_MS);
  }
}

function pinTagsOf(tag: string): string[] {
  return tag === DEFAULT_TAG ? [tag, UNDECLARED] : [tag];
}
