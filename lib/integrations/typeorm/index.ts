import type { DataSource } from 'typeorm';
import type { IdService } from '../../entities/source.js';
import { IdGenError, quote } from '../../errors.js';
import { attach, isDataSource } from './attach.js';

/**
 * Makes a DataSource fill `@GeneratedId()` fields from `IdGenService`, or from what `createIdGen` gives. Only one
 * that is not a provider at boot needs this, such as a script's or one opened for each tenant.
 */
export function fillGeneratedIds(dataSource: DataSource, ids: IdService): DataSource {
  if (!isDataSource(dataSource)) {
    throw new IdGenError(
      'INVALID_ARGUMENT',
      `fillGeneratedIds takes a DataSource, not ${quote(dataSource)}.`,
    );
  }
  if (typeof ids?.nextMany !== 'function') {
    throw new IdGenError(
      'INVALID_ARGUMENT',
      `fillGeneratedIds takes IdGenService second, or the awaited result of createIdGen, not ${quote(ids)}.`,
    );
  }
  attach(dataSource, { now: () => ids, made: Promise.resolve() });
  return dataSource;
}
