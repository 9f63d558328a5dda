import { performance } from 'node:perf_hooks';
import { IdGenError, quote } from '../errors.js';
import { type Clock, systemClock } from '../plumbing/clock.js';
import type { StoreFactory } from '../core/options.js';
import { describeLayout } from '../id/layout.js';
import { getOrAdd } from '../plumbing/lru-cache.js';
import { memoryLedger } from './ledger.js';
import { repeatableClock } from './repeatable-clock.js';
import { fieldsInMemory, HostInMemory, type Namespace } from './host.js';

/** Give either, and the same calls give the same IDs on every run. */
export interface MemoryStoreOptions {
  /** Stands in for chance. Default: 1. */
  seed?: number;
  /** The time that IDs show, or a function that tells it. Default: 2026-01-01T00:00:00Z. */
  now?: Date | number | (() => number);
}

/** Jest's fake timers can stop `hrtime`, and leave this clock running. */
const realClock: Clock = { ...systemClock, monotonicMs: () => performance.now() };

/** A store for tests and single-process demos. It forgets all when the process ends, and has a ledger of its own. */
export function memoryStore({ seed, now }: MemoryStoreOptions = {}): StoreFactory {
  const fixed = now ?? Date.UTC(2026, 0, 1);
  const wallMs = typeof fixed === 'function' ? fixed : (): number => fixed.valueOf();
  if (!Number.isSafeInteger(wallMs()) || !Number.isSafeInteger(seed ?? 1)) {
    const given = `seed ${quote(seed)} and now ${quote(now)}`;
    throw new IdGenError(
      'INVALID_OPTIONS',
      `memoryStore takes a whole seed, and a Date or Unix ms as now, not ${given}.`,
    );
  }
  const clock = seed === undefined && now === undefined ? realClock : repeatableClock(seed ?? 1, wallMs);
  const namespaces = new Map<string, Namespace>();
  const ledger = memoryLedger();
  return {
    ledger,
    connect({ namespace, layout }) {
      const state = getOrAdd(namespaces, namespace, () => ({
        layout,
        clockMs: 0,
        streams: new Map(),
        fields: new Map(),
      }));
      if (describeLayout(layout) !== describeLayout(state.layout))
        throw new IdGenError(
          'STATE_MISMATCH',
          'This memory store has another layout for the namespace already.',
        );
      const time = { isSynced: () => true, sync: async () => undefined, nowMs: () => clock.wallMs() };
      return { clock, time, host: new HostInMemory(state, clock), fields: fieldsInMemory(state) };
    },
  };
}
