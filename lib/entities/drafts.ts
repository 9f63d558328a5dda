// The rules of `when`, for `assign` and for every ORM: a draft has no number, and a number that is set never changes.
import { IdGenError, quote } from '../errors.js';
import { type GeneratedField, refusal } from './generated-id.decorator.js';

/**
 * What the row will store for a property that has this value, or `undefined` if that is not known. A related row that
 * may be partly loaded goes through `partly`.
 */
export type WillStore = (property: string, value: unknown, partly: (related: object) => object) => unknown;

/** Runs `when`. It fails if `when` reads a value that is not known: a guess could leave a final row with no number. */
export function isFinal(field: GeneratedField, row: object, willStore?: WillStore): boolean {
  const answer: unknown = willStore ? askOfKnown(field, row, willStore) : field.when?.(row);
  if (typeof answer === 'boolean' || answer === null) return answer === true;
  throw refusal(field, `its when function gave ${quote(answer)}. It must give true or false.`);
}

function askOfKnown(field: GeneratedField, row: object, willStore: WillStore): unknown {
  let unknown: IdGenError | undefined;
  const watched = (object: object, path: string, read: WillStore): object =>
    new Proxy(object, {
      get(_, key, view): unknown {
        const given: unknown = Reflect.get(object, key, view);
        if (typeof key !== 'string') return given;
        const value = read(key, given, (related) => watched(related, `${path}${key}.`, (_, part) => part));
        if (value !== undefined) return value;
        const advice = 'Load it, or give it a plain value.';
        throw (unknown = refusal(
          field,
          `its when function reads ${path}${key}, which is not known here. ${advice}`,
        ));
      },
    });
  const answer = field.when?.(watched(row, '', willStore));
  // A getter may have caught it.
  if (unknown) throw unknown;
  return answer;
}

const turns = new WeakMap<object, Promise<unknown>>();

/** Runs one transaction's updates of drafts one after the other. A row's lock makes only other transactions wait. */
export function inTurn<T>(transaction: object, update: () => Promise<T>): Promise<T> {
  const turn = Promise.resolve(turns.get(transaction)).then(update, update);
  turns.set(transaction, turn);
  return turn;
}

export function changedNumber({ label }: GeneratedField): IdGenError {
  const message = `${label} is set, and never changes. Leave it out of the update.`;
  return new IdGenError('INVALID_ARGUMENT', message, { field: label });
}

/** What an ORM knows of the class that has the field. */
export interface RowShape {
  prototype?: object;
  /** Whether the property is a column, a relation or an embedded object. */
  isStored(property: string): boolean;
}

/** The first of the changed properties that is the field itself, or that its `when` may read. */
export function decidingOf(field: GeneratedField, shape: RowShape, changed: string[]): string | undefined {
  const read = field.when ? propertiesRead(field.when, shape) : new Set();
  return changed.find((property) => property === field.property || !read || read.has(property));
}

/** For an update that cannot be filled. `advice` says what to write in its place. */
export function checkUnfilled(
  field: GeneratedField,
  shape: RowShape,
  changed: string[],
  advice: string,
): void {
  const property = field.when && decidingOf(field, shape, changed);
  if (!property) return;
  const harm = property === field.property ? 'change a number that is set' : 'make a draft final';
  const hint =
    field.when && !propertiesRead(field.when, shape)
      ? ' Or let when read its columns by name, as in (row) => row.isFinal: then other columns can be updated.'
      : '';
  throw refusal(field, `this call sets ${property}, so it could ${harm}. ${advice}.${hint}`);
}

/** The first parameter of a function: a name, or a plain list of names in braces. */
const PARAMETER = /^(?:([\w$]+)\s*=>|[\w$\s]*\(\s*(?:([\w$]+)|\{([\w$\s,:]*)\})\s*\))/;

/**
 * Every property that `when` can read, or `undefined` if it may read any. A trial run would show one branch only, so
 * this goes by the source. It trusts only `row.name`, and follows the class's getters and methods in the same way.
 */
function propertiesRead(when: (row: object) => unknown, shape: RowShape): Set<string> | undefined {
  const source = String(when);
  const [head, bare, name = bare, list] = PARAMETER.exec(source) ?? [];
  if (!head || /\b(?:arguments|eval)\b/.test(source)) return undefined;
  const first = name ? namesAfter(name, source.slice(head.length)) : list?.match(/(?<=^\s*|,\s*)[\w$]+/g);
  if (!first) return undefined;
  const read = new Set(first);
  for (const property of read) {
    if (shape.isStored(property)) continue;
    const member = sourceOf(shape.prototype, property);
    const more = member && !/\bsuper\b|\[native code]/.test(member) && namesAfter('this', member);
    if (!more) return undefined;
    for (const each of more) read.add(each);
  }
  return read;
}

/** The names in each `variable.name`, or `undefined` if the variable is used in any other way. */
function namesAfter(variable: string, source: string): string[] | undefined {
  // Words, with the quotes or the single dot that show that one is no variable.
  const words = source.matchAll(/'[\w$]+'|"[\w$]+"|\.\.\.|\.[\w$]+|([\w$]+)(?:\s*\??\.([\w$]+))?/g);
  const names = [...words].filter(([, word]) => word === variable).map(([, , name]) => name);
  return names.every((name) => name !== undefined) ? names : undefined;
}

function sourceOf(prototype: object | null | undefined, property: string): string | undefined {
  if (!prototype) return undefined;
  const own = Object.getOwnPropertyDescriptor(prototype, property);
  if (!own) return sourceOf(Object.getPrototypeOf(prototype), property);
  const member: unknown = Reflect.get(own, 'get') ?? own.value;
  return typeof member === 'function' ? String(member) : undefined;
}
