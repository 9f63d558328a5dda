import type { FindOperator } from 'typeorm';

/** Converts a value, or each value in an array or in an operator such as `In`. The original is left as it is. */
export function mapOperands(value: unknown, convert: (operand: unknown) => unknown): unknown {
  if (Array.isArray(value)) return value.map((each) => mapOperands(each, convert));
  if (!isOperator(value)) return convert(value);
  const copy = Object.assign(Object.create(Object.getPrototypeOf(value)), value);
  // `Raw` holds SQL, not a value.
  if (value['_type'] === 'raw') return Object.assign(copy, { transformValue: () => {} });
  return Object.assign(copy, { _value: mapOperands(value['_value'], convert) });
}

/** TypeORM converts an operator's values in place, and apps use one `where` for several queries. */
export function withOwnOperators(where: unknown): unknown {
  if (isOperator(where)) return mapOperands(where, (operand) => operand);
  if (Array.isArray(where)) return where.map(withOwnOperators);
  if (typeof where !== 'object' || where === null) return where;
  // An entity may refer to itself, and holds its operators at the top.
  const isPlain = where.constructor?.name === 'Object';
  const entries = Object.entries(where).filter(([, value]) => isPlain || isOperator(value));
  const changed = entries
    .map(([key, value]) => [key, withOwnOperators(value)] as const)
    .filter(([key, value]) => value !== Reflect.get(where, key));
  if (changed.length === 0) return where;
  return Object.assign(Object.create(Object.getPrototypeOf(where)), where, Object.fromEntries(changed));
}

function isOperator(value: unknown): value is FindOperator<unknown> {
  if (typeof value !== 'object' || value === null) return false;
  const kind: unknown = Reflect.get(value, '@instanceof');
  return kind === Symbol.for('FindOperator') || kind === Symbol.for('EqualOperator');
}
