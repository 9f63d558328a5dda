import type { DataSource, ValueTransformer } from 'typeorm';
import type { IdService } from '../../entities/source.js';
import { checkColumnTag, notConnected } from '../../entities/columns.js';
import { IdGenError, quote } from '../../errors.js';
import type { IdTag } from '../../options/tags.js';
import { attach } from './attach.js';
import { isDataSource } from './internals.js';
import type { Declaration } from './marks.js';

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

/**
 * The transformer of a column that holds a tag's IDs, and is neither marked nor part of a relation: a view's column,
 * or an ID that names a row elsewhere. It stores the number or the UUID, and shows the tag's text.
 */
export function idTransformer(tag: IdTag): ValueTransformer {
  checkColumnTag('idTransformer', tag);
  const fail = (): never => notConnected('idTransformer', tag);
  const declaration: Declaration = { idTag: tag, to: fail, from: fail };
  return declaration;
}
