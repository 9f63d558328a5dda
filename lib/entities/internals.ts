// For the few things that an ORM has no public hook for.
import { IdGenError } from '../errors.js';

/** Runs in place of a method. `run` calls the original on the same object. */
type Around<Self, Args extends unknown[], Result> = (
  run: (...args: Args) => Result,
  args: Args,
  self: Self,
) => Result;

interface Internals {
  /** The ORM's internals are not what its integration rests on. */
  unsupported: (finding: string) => IdGenError;
  /** Replaces a method. One that is gone is an error, so that an upgrade cannot switch a hook off in silence. */
  replace: <Self, Args extends unknown[], Result>(
    owner: object,
    name: string,
    around: Around<Self, Args, Result>,
  ) => void;
}

export function internalsOf(orm: string): Internals {
  const unsupported: Internals['unsupported'] = (finding) =>
    new IdGenError(
      'INVALID_OPTIONS',
      `This ${orm} ${finding}, so IDs could go unfilled. Use a version that nestjs-idgen supports.`,
    );
  const replace: Internals['replace'] = (owner, name, around) => {
    const original = Reflect.get(owner, name);
    if (typeof original !== 'function') throw unsupported(`has no ${name}()`);
    function value(this: Parameters<typeof around>[2], ...args: Parameters<typeof around>[1]): unknown {
      return around((...passed) => original.apply(this, passed), args, this);
    }
    Object.defineProperty(owner, name, { value, writable: true, configurable: true });
  };
  return { unsupported, replace };
}

const HOOKED = Symbol.for('nestjs-idgen:hooked');

/** All connections of a process share the ORM's classes, so their methods are replaced only the first time. */
export function hookOnce(owner: object, hook: (owner: object) => void): void {
  if (Object.hasOwn(owner, HOOKED)) return;
  hook(owner);
  Object.defineProperty(owner, HOOKED, { value: true });
}

/** The prototype of the first class that declares the method. Subclasses, and the object itself, may override it. */
export function baseOf(object: object, method: string): object {
  const parent: object | null = Object.getPrototypeOf(object);
  return parent && method in parent ? baseOf(parent, method) : object;
}
