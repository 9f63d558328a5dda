// What both `nestjs-idgen` and `nestjs-idgen/core` export.
export type { StoreCall } from '../batching/monitor.js';
export { GeneratedId, type GeneratedIdOptions } from '../entities/generated-id.decorator.js';
export type { WriteOptions } from '../entities/source.js';
export { IdGenError, type IdGenErrorCode } from '../errors.js';
export type { Layout } from '../id/layout.js';
export type { Ledger, LedgerPage, LedgerRow, NamedReservation, Reservation } from '../ledger/ledger.js';
export type { CounterOptions, CountersOptions, NextManyOptions, NextOptions } from '../options/call.js';
export type { IdTag } from '../options/tags.js';
export type { CounterEntry, CountersPage, RaiseResult } from '../strategies/counting/operations.js';
export type { GeneratorOptions } from '../strategies/index.js';
export type { IdGen, TagDescription } from './id-gen.js';
export type { ParsedId } from './inspector.js';
export type { IdGenOptions } from './options.js';
export type { IdGenHealth } from './runtime.js';
export type { IdGenStats } from './stats.js';
