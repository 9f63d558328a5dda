// What both `nestjs-idgen` and `nestjs-idgen/core` export.
export type { StoreCall } from '../plumbing/monitor.js';
export type { EntityClass } from '../entities/assign.js';
export { GeneratedId, type GeneratedIdOptions } from '../entities/generated-id.decorator.js';
export type { IdService, WriteOptions } from '../entities/source.js';
export { IdGenError, type IdGenErrorCode } from '../errors.js';
export type { Layout } from '../id/layout.js';
export type { Id } from '../id/run.js';
export type { Ledger, LedgerPage, LedgerRow, NamedReservation, Reservation } from '../ledger/ledger.js';
export type {
  AuditOptions,
  CounterOptions,
  CountersOptions,
  IdOf,
  NextManyOptions,
  NextOptions,
  RaiseOptions,
  SeriesOptions,
} from '../options/call.js';
export type { CustomLayout } from '../options/layout.js';
export type { IdTag, TaggedId } from '../options/tags.js';
export type { HostHealth } from '../redis/failures.js';
export type { PasswordSource, RedisHost } from '../redis/options.js';
export type { ParsedSerial } from '../generators/format.js';
export type {
  AuditReport,
  Numbers,
  CounterEntry,
  CountersPage,
  RaiseResult,
} from '../generators/controls.js';
export type { GeneratorOptions } from '../strategies/index.js';
export type { IdGen, IdGenStats, TagDescription } from './id-gen.js';
export type { IdInput, ParsedId, Time } from './inspector.js';
export type { IdGenOptions, StoreFactory } from './options.js';
export type { IdGenHealth } from './checks.js';
