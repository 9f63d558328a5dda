import { performance } from 'node:perf_hooks';
import { IdGenError, type IdGenErrorCode, reasonOf } from '../errors.js';

export const STRATEGIES = [
  'ordered',
  'snowflake',
  'timestamp',
  'counter',
  'segment',
  'serial',
  'uuid',
] as const;

export type Strategy = (typeof STRATEGIES)[number];

export interface Log {
  log(message: string): void;
  warn(message: string): void;
  debug(message: string): void;
}

/** Counts since boot. */
export interface IdGenStats {
  issued: Record<Strategy, number>;
  storeCalls: number;
  retries: number;
  fences: number;
  hostChanges: number;
  errors: Partial<Record<IdGenErrorCode, number>>;
}

/** One answered call to Redis or the ledger. */
export interface StoreCall {
  store: 'redis' | 'ledger';
  durationMs: number;
  /** How many numbers it asked for. */
  batchSize: number;
}

export interface Tally {
  count: number;
}

function byStrategy<T>(valueOf: (strategy: Strategy) => T): Record<Strategy, T> {
  return Object.fromEntries(STRATEGIES.map((name) => [name, valueOf(name)])) as Record<Strategy, T>;
}

/** Everything that one app can be told about its generators. */
export class Monitor {
  readonly issued = byStrategy((): Tally => ({ count: 0 }));
  readonly counts = { storeCalls: 0, retries: 0, fences: 0, hostChanges: 0 };
  private readonly errors: IdGenStats['errors'] = {};
  private readonly listeners = new Set<(call: StoreCall) => void>();
  private readonly warned = new Set<string>();

  constructor(readonly log: Log) {}

  stats(): IdGenStats {
    return {
      issued: byStrategy((name) => this.issued[name].count),
      ...this.counts,
      errors: { ...this.errors },
    };
  }

  /** Counts an error on its way to a caller. */
  failed<T>(error: T): T {
    if (error instanceof IdGenError) this.errors[error.code] = (this.errors[error.code] ?? 0) + 1;
    return error;
  }

  warnOnce(topic: string, message: string): void {
    if (this.warned.has(topic)) return;
    this.warned.add(topic);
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
