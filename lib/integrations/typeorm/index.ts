import type { DataSource } from 'typeorm';
import { IdGenError, quote } from '../../errors.js';
import { attach, isDataSource } from './attach.js';
import type { IdGenService } from '../../nest/id-gen.service.js';

/**
 * Makes a DataSource fill `@GeneratedId()` fields. Only one that is not a provider at boot needs this, such as
 * one opened for each tenant.
 */
export function fillGeneratedIds(dataSource: DataSource, ids: IdGenService): DataSource {
  if (!isDataSource(dataSource)) {
    throw new IdGenError(
      'INVALID_ARGUMENT',
      `fillGeneratedIds takes a DataSource, not ${quote(dataSource)}.`,
    );
  }
  attach(dataSource, ids);
  return dataSource;
}
