import { types } from 'node:util';
import { quote } from '../errors.js';
import { type GeneratedField, READERS, refusal } from './generated-id.decorator.js';
import type { IdSource, ReadOptions, Value } from './source.js';

/** What each of a field's functions must give. */
const FITS: Record<(typeof READERS)[number], (value: unknown) => boolean> = {
  scope: isValue,
  partition: isValue,
  date: (value) => isText(value) || types.isDate(value),
  timeZone: isText,
  values: (value) => typeof value === 'object' && value !== null && !types.isPromise(value),
};

/**
 * Runs the field's functions on its object. One that gives nothing is refused: without its scope or its date,
 * the object would be numbered by another counter. The service checks the values themselves.
 */
export function readOptions(field: GeneratedField, object: object, source?: IdSource): ReadOptions {
  const options: ReadOptions = {};
  for (const name of READERS) {
    if (!field[name]) continue;
    const value = unwrapObjectId(field[name](object));
    if (!FITS[name](value))
      throw refusal(field, `its ${name} function gave ${quote(value)}. Set what it reads first.`);
    Reflect.set(options, name, value);
  }
  if (typeof options.scope === 'string')
    options.scope = source?.scopeOf?.(options.scope, field.tag) ?? options.scope;
  return options;
}

function unwrapObjectId(value: unknown): unknown {
  const id = value as { toHexString?: unknown } | null | undefined;
  return typeof id?.toHexString === 'function' ? id.toHexString() : value;
}

function isText(value: unknown): value is string {
  return typeof value === 'string' && value !== '';
}

function isValue(value: unknown): value is Value {
  return isText(value) || typeof value === 'number' || typeof value === 'bigint';
}
