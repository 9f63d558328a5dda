// A row holds an ID as a bigint, which JSON refuses. This writes it as its tag's text, and reads that text in queries.
import { refuseBareNumber } from '../../entities/columns.js';
import type { IdService } from '../../entities/source.js';
import { IdGenError, quote } from '../../errors.js';
import { type Data, objectsOf } from './creates.js';
import type { Field, Model } from './internals.js';
import type { Mark, Marks } from './marks.js';

type Write = (value: unknown) => unknown;

/** For each `toJSON`, how it writes each `BigInt` field. */
const writersOf = new WeakMap<object, ReadonlyMap<string, Write>>();
const DIGITS = /^(?:0|-?[1-9]\d*)$/;
const AGGREGATES = ['_min', '_max', '_sum'];
/** The filters of `having` whose numbers name no row. */
const NOT_IDS = ['_count', '_avg', '_sum'];

interface Plan {
  /** The `BigInt` fields whose tag has a prefix or an encoding. */
  texts: ReadonlyMap<string, Mark>;
  toJSON?: PropertyDescriptor;
  /** The parts of a row that hold rows. */
  parts: [name: string, model: Model][];
}

export class IdTexts {
  private readonly plans = new Map<Model, Plan>();
  private readonly hasTexts: boolean;

  constructor(
    private readonly marks: Marks,
    private readonly ids: IdService,
  ) {
    this.hasTexts = [...marks.keys()].some((model) => this.planOf(model).texts.size > 0);
  }

  /** Gives a hidden `toJSON` to each row of a result, related rows and aggregates included. */
  prepare(result: unknown, model: Model): void {
    const { toJSON, parts } = this.planOf(model);
    for (const row of objectsOf(result)) {
      if (toJSON) Object.defineProperty(row, 'toJSON', toJSON);
      for (const [name, related] of parts) if (row[name]) this.prepare(row[name], related);
    }
  }

  /** Puts the number in place of each ID's text in the arguments of a call. */
  decode(args: Data, model: Model): void {
    if (this.hasTexts) for (const name in args) if (name !== 'orderBy') this.decodeIn(args[name], model);
  }

  /** Any key that is not a field is a word of Prisma's, such as `OR` or `connect`, or names a compound key. */
  private decodeIn(value: unknown, model: Model): void {
    const { texts } = this.planOf(model);
    for (const object of objectsOf(value)) {
      for (const name in object) {
        const [field, mark] = [model.fields.get(name), texts.get(name)];
        if (mark) object[name] = this.numbersIn(object[name], mark);
        else if (field?.related) this.decodeIn(object[name], field.related);
        else if (!field && name !== 'orderBy') this.decodeIn(object[name], model);
      }
    }
  }

  /** The value of an ID field, or its filter, such as `{ not: { in: [...] } }`. */
  private numbersIn(value: unknown, mark: Mark): unknown {
    if (typeof value === 'string') return value && this.numberOf(value, mark);
    if (typeof value === 'number') refuseBareNumber(this.ids, mark);
    if (Array.isArray(value)) return value.map((part) => this.numbersIn(part, mark));
    // One with a `modelName` names another field, as in `{ equals: prisma.order.fields.id }`.
    for (const filter of objectsOf(value).filter((object) => !('modelName' in object)))
      for (const name in filter)
        if (!NOT_IDS.includes(name)) filter[name] = this.numbersIn(filter[name], mark);
    return value;
  }

  /** Digits are the number itself, as `decode` gives it, unless the tag is opaque. */
  private numberOf(text: string, mark: Mark): bigint {
    const { tag, label } = mark;
    let decoded: string;
    try {
      decoded = this.ids.decode(text, tag);
    } catch (error) {
      if (!DIGITS.test(text)) throw error;
      refuseBareNumber(this.ids, mark);
      return BigInt(text);
    }
    if (decoded === text || !DIGITS.test(text)) return BigInt(decoded);
    throw new IdGenError(
      'INVALID_ID',
      `${quote(text)} could be a number or the text of ${label}. Give a bigint: BigInt(ids.decode(text, tag)).`,
    );
  }

  private planOf(model: Model): Plan {
    let plan = this.plans.get(model);
    if (plan) return plan;
    const fields = [...model.fields.values()];
    const [texts, writers] = [new Map<string, Mark>(), new Map<string, Write>()];
    for (const field of fields.filter(({ type }) => type === 'BigInt')) {
      const mark = this.markAt(field);
      const { prefix, encoding = 'decimal' } = mark ? this.ids.describe(mark.tag) : {};
      const isText = mark && (prefix || encoding !== 'decimal');
      if (isText) texts.set(field.name, mark);
      const write: Write = (value) => {
        if (typeof value === 'bigint') return isText ? this.ids.encode(value, mark.tag) : String(value);
        return Array.isArray(value) ? value.map(write) : value;
      };
      writers.set(field.name, write);
    }
    const parts = [
      ...fields.flatMap(({ name, related }): Plan['parts'] => (related ? [[name, related]] : [])),
      ...AGGREGATES.map((name): Plan['parts'][number] => [name, model]),
    ];
    plan = { texts, parts, toJSON: writers.size > 0 ? toJsonOf(writers) : undefined };
    this.plans.set(model, plan);
    return plan;
  }

  /** The field's own mark, or that of the key which it refers to. */
  private markAt(field: Field, seen: Field[] = []): Mark | undefined {
    const own = this.marks.get(field.model)?.find(({ property }) => property === field.name);
    return (
      own ?? (field.target && !seen.includes(field) ? this.markAt(field.target, [...seen, field]) : undefined)
    );
  }
}

function toJsonOf(writers: ReadonlyMap<string, Write>): PropertyDescriptor {
  function toJSON(this: Data): Data {
    const row = { ...this };
    for (const [name, write] of writers) if (name in row) row[name] = write(row[name]);
    return row;
  }
  writersOf.set(toJSON, writers);
  return { value: toJSON, configurable: true, writable: true };
}

const taught = new Set<string>();
let transformer: Promise<typeof import('class-transformer') | undefined> | undefined;

/**
 * Nest's `ClassSerializerInterceptor` copies a row with class-transformer, which calls no `toJSON`. So it gets a
 * transform for each `BigInt` field, which leaves all objects but these rows alone.
 */
export async function teachClassTransformer(models: Iterable<Model>): Promise<void> {
  const { Transform } = (await (transformer ??= loadClassTransformer())) ?? {};
  for (const { name, type } of [...models].flatMap(({ fields }) => [...fields.values()])) {
    if (type !== 'BigInt' || taught.has(name)) continue;
    taught.add(name);
    // It looks up the transforms of a plain object under the class `undefined`.
    Transform?.(
      ({ obj, value }) => writersOf.get((obj as Data).toJSON as object)?.get(name)?.(value) ?? value,
      {
        toPlainOnly: true,
      },
    )({ constructor: undefined } as object, name);
  }
}

/** An app without it has no such interceptor. */
async function loadClassTransformer(): Promise<typeof import('class-transformer') | undefined> {
  try {
    return await import('class-transformer');
  } catch {
    return undefined;
  }
}
