import { unsupportedOrm } from '../../entities/internals.js';
import type { IdGenError } from '../../errors.js';

/** Wraps a method of one object of MikroORM. */
export function around<Args extends unknown[], Result>(
  object: object,
  name: string,
  wrapper: (method: (...args: Args) => Result, ...args: Args) => Result,
): void {
  const method: unknown = Reflect.get(object, name);
  if (typeof method !== 'function') throw unsupported(`has no ${name}()`);
  const bound = (method as (...args: Args) => Result).bind(object);
  Reflect.set(object, name, (...args: Args) => wrapper(bound, ...args));
}

export function unsupported(finding: string): IdGenError {
  return unsupportedOrm('MikroORM', finding);
}
