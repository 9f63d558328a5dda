import { types } from 'node:util';
import { quote } from '../errors.js';
import { type GeneratedField, refusal } from './generated-id.decorator.js';
import type { IdSource, ReadOptions, Value } from './source.js';

/**
 * Runs the field's functions on its object. One that gives nothing is refused: without its scope or its date,
 * the object would be numbered by another counter. The service checks the values themselves.
 */
export function readOptions(field: GeneratedField, object: object, source?: IdSource): ReadOptions {
  const { scope, partition, date, timeZone, values } = field;
  const check = <T>(name: string, value: unknown, fits: (value: unknown) => value is T): T => {
    if (fits(value)) return value;
    throw refusal(field, `its ${name} function gave ${quote(value)}. Set what it reads first.`);
  };
  const options: ReadOptions = {};
  if (scope) options.scope = check('scope', unwrapObjectId(scope(object)), isValue);
  if (typeof options.scope === 'string')
    options.scope = source?.scopeOf?.(options.scope, field.tag) ?? options.scope;
  if (partition) options.partition = check('partition', partition(object), isValue);
  if (date) options.date = check('date', date(object), isDate);
  if (timeZone) options.timeZone = check('timeZone', timeZone(object), isText);
  if (values) options.values = check('values', values(object), isValues);
  return options;
}

function unwrapObjectId(scope: Value | { toHexString?: () => string } | null | undefined): unknown {
  return typeof scope === 'object' && typeof scope?.toHexString === 'function' ? scope.toHexString() : scope;
}

function isText(value: unknown): value is string {
  return typeof value === 'string' && value !== '';
}

function isValue(value: unknown): value is Value {
  return isText(value) || typeof value === 'number' || typeof value === 'bigint';
}

function isDate(value: unknown): value is Date | string {
  return isText(value) || types.isDate(value);
}

function isValues(value: unknown): value is Record<string, Value> {
  return typeof value === 'object' && value !== null && !types.isPromise(value);
}
