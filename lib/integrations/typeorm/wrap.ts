// TypeORM is an optional peer of the main entry, so this folder imports its types only.
import { IdGenError } from '../../errors.js';

/**
 * Puts `around` in the place of a method. It gets the object, the arguments, and a function that runs the
 * original. A method that is gone is an error, so that an upgrade cannot switch a hook off in silence.
 */
export function wrap<Self, Args extends unknown[], Result>(
  owner: object,
  method: string,
  around: (self: Self, args: Args, run: (...args: Args) => Result) => Result,
): void {
  const original: ((...args: Args) => Result) | undefined = Reflect.get(owner, method);
  if (typeof original !== 'function') throw brokenHook(`${owner.constructor.name}.${method} is missing`);
  const hook = function (this: Self, ...args: Args): Result {
    return around(this, args, (...passed) => original.apply(this, passed));
  };
  Object.defineProperty(owner, method, { value: hook, writable: true, configurable: true });
}

export function brokenHook(finding: string): IdGenError {
  return new IdGenError(
    'INVALID_OPTIONS',
    `@GeneratedId() cannot follow TypeORM's writes: ${finding}. ` +
      'Another library has replaced its hook, or this version of TypeORM needs a newer nestjs-idgen.',
  );
}
