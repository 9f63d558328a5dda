// For the few things that an ORM has no public hook for.
import { IdGenError } from '../errors.js';

/** An ORM's internals are not what its integration rests on. */
export function unsupportedOrm(orm: string, finding: string): IdGenError {
  return new IdGenError(
    'INVALID_OPTIONS',
    `This ${orm} ${finding}, so IDs could go unfilled. Use a version that nestjs-idgen supports.`,
  );
}

/** Runs in place of a method. `run` calls the original on the same object. */
export type Around<Self, Args extends unknown[], Result> = (
  run: (...args: Args) => Result,
  args: Args,
  self: Self,
) => Result;

/** Replaces a method. One that is gone is an error, so that an upgrade cannot switch a hook off in silence. */
export function replaceMethod<Self, Args extends unknown[], Result>(
  orm: string,
  owner: object,
  name: string,
  around: Around<Self, Args, Result>,
): void {
  const original: (...args: Args) => Result = Reflect.get(owner, name);
  if (typeof original !== 'function') throw unsupportedOrm(orm, `has no ${name}()`);
  function value(this: Self, ...args: Args): Result {
    return around((...passed) => original.apply(this, passed), args, this);
  }
  Object.defineProperty(owner, name, { value, writable: true, configurable: true });
}
