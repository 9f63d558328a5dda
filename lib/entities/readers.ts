import { types } from 'node:util';
import { quote } from '../errors.js';
import { SERIES_FIELDS, type SeriesOptions } from '../options/call.js';
import { type GeneratedField, READERS, refusal } from './generated-id.decorator.js';
import type { IdSource, ReadOptions, Value } from './source.js';

/** What each of a field's functions must give. */
const FITS: Record<(typeof READERS)[number], (value: unknown) => boolean> = {
  scope: isValue,
  partition: isValue,
  date: (value) => isText(value) || types.isDate(value),
  timeZone: isText,
  values: isObject,
  series: (value) => value === null || (isObject(value) && !Array.isArray(value)),
};

/**
 * Runs the field's functions on its object. One that gives nothing is refused: without its scope or its date,
 * the object would be numbered by another counter. The service checks the values themselves.
 */
export function readOptions(field: GeneratedField, object: object, source?: IdSource): ReadOptions {
  const options: ReadOptions = {};
  for (const name of READERS) {
    if (!field[name]) continue;
    const value = unwrapObjectId(run(field, name, object));
    if (!FITS[name](value))
      throw refusal(field, `its ${name} function gave ${quote(value)}. Set what it reads first.`);
    Reflect.set(options, name, value);
  }
  if (options.series) options.series = settingsOf(field, options.series);
  if (typeof options.scope === 'string')
    options.scope = source?.scopeOf?.(options.scope, field.tag) ?? options.scope;
  return options;
}

/** A relation that is not loaded would otherwise give a bare `TypeError`, which names no entity. */
function run(field: GeneratedField, name: (typeof READERS)[number], object: object): unknown {
  try {
    return field[name]?.(object);
  } catch (error) {
    if (!types.isNativeError(error) || !/^Cannot read propert/.test(error.message)) throw error;
    throw refusal(field, `its ${name} function failed: ${error.message}. Load or set what it reads first.`);
  }
}

/** A plain copy, by which calls can be grouped. The series may be an entity, with relations that lead back to it. */
function settingsOf(field: GeneratedField, series: SeriesOptions): SeriesOptions {
  const settings = SERIES_FIELDS.map((name) => [name, series[name]] as const);
  const given = Object.fromEntries(settings.filter(([, value]) => value !== undefined));
  // The other names of a plain object go on to the service, which refuses them as misspelt.
  if (series.constructor?.name === 'Object') return { ...series, ...given };
  if (Object.keys(given).length > 0) return given;
  throw refusal(field, 'its series function gave an object with no settings. Load it, or give null.');
}

function isObject(value: unknown): boolean {
  return typeof value === 'object' && value !== null && !types.isPromise(value);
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
