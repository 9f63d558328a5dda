import { performance } from 'node:perf_hooks';
import { IdGenError, type IdGenErrorCode, reasonOf } from '../errors.js';
import { getOrAdd } from './lru-cache.js';

export interface Log {
  log(message: string): void;
  warn(message: string): void;
  debug(message: string): void;
}

/** One answered call to Redis or the ledger. */
export interface StoreCall {
  store: 'redis' | 'ledger';
  durationMs: number;
  /** How many numbers it asked for. */
  batchSize: number;
}

export const NO_LOG: Log = { log: () => undefined, warn: () => undefined, debug: () => undefined };

export interface Tally {
  count: number;
}

/** Everything that one app can be told about its generators. */
export class Monitor {
  readonly counts = { storeCalls: 0, retries: 0, fences: 0, hostChanges: 0 };
  readonly errors: Partial<Record<IdGenErrorCode, number>> = {};
  private readonly issued = new Map<string, Tally>();
  private readonly listeners = new Set<(call: StoreCall) => void>();
  /** Errors that `failedLater` has made and counted. An `audit` waits at two levels, and its error counts once. */
  private readonly copies = new WeakSet<IdGenError>();
  /** When each topic was last warned of. */
  private readonly warned = new Map<string, number>();

  constructor(readonly log: Log) {}

  /** The IDs that a strategy has handed to callers. */
  issuedBy(strategy: string): Tally {
    return getOrAdd(this.issued, strategy, () => ({ count: 0 }));
  }

  /** Counts an error on its way to a caller. */
  failed<T>(error: T): T {
    if (error instanceof IdGenError) this.errors[error.code] = (this.errors[error.code] ?? 0) + 1;
    return error;
  }

  /** The same for a call that has waited. Many can fail for one cause, and each gets an error of its own. */
  failedLater(error: unknown): unknown {
    if (!(error instanceof IdGenError) || this.copies.has(error)) return error;
    const copy = new IdGenError(error.code, error.message, error.facts);
    this.copies.add(copy);
    return this.failed(copy);
  }

  /** Called whenever Redis or the ledger may lack what it was told. */
  onStateLoss = (): void => undefined;

  fenced(): void {
    this.counts.fences++;
    this.onStateLoss();
  }

  hostChanged(): void {
    this.counts.hostChanges++;
    this.onStateLoss();
  }

  warnOnce(topic: string, message: string): void {
    if (!this.warned.has(topic)) this.warnSeldom(topic, message);
  }

  /** At most once a second. */
  warnSeldom(topic: string, message: string): void {
    const at = performance.now();
    if (at < (this.warned.get(topic) ?? -Infinity) + 1000) return;
    this.warned.set(topic, at);
    this.log.warn(message);
  }

  observe(listener: (call: StoreCall) => void): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  /** Counts a store call, and times it if anyone listens. */
  storeCall<T>(store: StoreCall['store'], batchSize: number, call: () => Promise<T>): Promise<T> {
    this.counts.storeCalls++;
    if (this.listeners.size === 0) return call();
    const startedMs = performance.now();
    return call().then((reply) => {
      this.tell({ store, durationMs: performance.now() - startedMs, batchSize });
      return reply;
    });
  }

  private tell(call: StoreCall): void {
    for (const listener of this.listeners) {
      try {
        listener(call);
      } catch (error) {
        this.warnOnce('listener', `A listener given to observe() threw: ${reasonOf(error)}`);
      }
    }
  }
}
