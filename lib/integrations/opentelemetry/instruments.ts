import type { BatchObservableResult, Meter, ObservableCounter } from '@opentelemetry/api';
import type { IdGenService } from '../../nest/id-gen.service.js';

// The SDK's own buckets start at 5, which would put every call to Redis in the first.
const DURATION_BUCKETS_S = [0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 5];
const BATCH_BUCKETS = [1, 2, 4, 8, 16, 64, 256, 1024, 4096, 65_536];

/** Reads `stats()` when the SDK collects, so that issuing an ID does no work for it. Returns how to stop. */
export function reportCounts(meter: Meter, ids: IdGenService): () => void {
  const counter = (name: string, unit: string, description: string): ObservableCounter =>
    meter.createObservableCounter(name, { unit, description });
  const issued = counter('idgen.issued', '{id}', 'IDs handed to callers');
  const errors = counter('idgen.errors', '{error}', 'Calls that failed');
  const retries = counter('idgen.retries', '{retry}', 'Store calls that were tried again');
  const fences = counter('idgen.fences', '{fence}', "Times that Redis's state was in doubt");
  const hostChanges = counter('idgen.host.changes', '{change}', 'Moves to another Redis host');
  const counters = [issued, errors, retries, fences, hostChanges];
  let stopped = false;

  const collect = (result: BatchObservableResult): void => {
    const stats = ids.stats();
    for (const [strategy, count] of Object.entries(stats.issued)) {
      result.observe(issued, count, { 'idgen.strategy': strategy });
    }
    for (const [code, count] of Object.entries(stats.errors)) {
      result.observe(errors, count, { 'error.type': code });
    }
    result.observe(retries, stats.retries);
    result.observe(fences, stats.fences);
    result.observe(hostChanges, stats.hostChanges);
    // An SDK makes its last export after the app has closed, and that one must still see the final counts.
    if (stopped) meter.removeBatchObservableCallback(collect, counters);
  };
  meter.addBatchObservableCallback(collect, counters);
  return () => {
    stopped = true;
  };
}

/** Records each call to Redis or the ledger. Returns how to stop. */
export function reportStoreCalls(meter: Meter, ids: IdGenService): () => void {
  const duration = meter.createHistogram('idgen.store.duration', {
    unit: 's',
    description: 'Time of one call to Redis or the ledger',
    advice: { explicitBucketBoundaries: DURATION_BUCKETS_S },
  });
  const size = meter.createHistogram('idgen.store.batch.size', {
    unit: '{id}',
    description: 'IDs asked for in one call to Redis or the ledger',
    advice: { explicitBucketBoundaries: BATCH_BUCKETS },
  });
  return ids.observe(({ store, durationMs, batchSize }) => {
    const attributes = { 'idgen.store': store };
    duration.record(durationMs / 1000, attributes);
    size.record(batchSize, attributes);
  });
}
