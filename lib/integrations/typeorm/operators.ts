// TypeORM converts the values of an operator such as `In` in place. Apps use one `where` for several queries and
// columns, so TypeORM is given copies.
import type { FindOperator } from 'typeorm';
import { unsupported } from './internals.js';

/** The `where` with a copy of each operator. Parts that hold no operator are not copied. */
export function copyOperators(where: unknown): unknown {
  if (isOperator(where)) return mapOperands(where, (operand) => operand);
  if (Array.isArray(where)) return where.map(copyOperators);
  if (typeof where !== 'object' || where === null) return where;
  // An entity may refer to itself, and holds its operators at the top.
  const isPlain = where.constructor?.name === 'Object';
  const entries = Object.entries(where).filter(([, value]) => isPlain || isOperator(value));
  const changed = entries
    .map(([key, value]) => [key, copyOperators(value)] as const)
    .filter(([key, value]) => value !== Reflect.get(where, key));
  if (changed.length === 0) return where;
  return Object.assign(Object.create(Object.getPrototypeOf(where)), where, Object.fromEntries(changed));
}

function isOperator(value: unknown): value is FindOperator<unknown> {
  if (typeof value !== 'object' || value === null) return false;
  const kind: unknown = Reflect.get(value, '@instanceof');
  return kind === Symbol.for('FindOperator') || kind === Symbol.for('EqualOperator');
}

/** Converts a value, or each value in an array or in an operator such as `In`. The original is left as it is. */
export function mapOperands(value: unknown, convert: (operand: unknown) => unknown): unknown {
  if (Array.isArray(value)) return value.map((each) => mapOperands(each, convert));
  if (!isOperator(value)) return convert(value);
  if (!Object.hasOwn(value, '_value')) throw unsupported('has other find operators');
  const copy = Object.assign(Object.create(Object.getPrototypeOf(value)), value);
  // `Raw` holds SQL, not a value.
  if (value['_type'] === 'raw') return Object.assign(copy, { transformValue: () => {} });
  return Object.assign(copy, { _value: mapOperands(value['_value'], convert) });
}
