import { emptySlotsOf, fetchIds, type IdSource, isEmpty, refusal } from '../../entities/assign.js';
import type { GeneratedField } from '../../entities/generated-id.decorator.js';

type Fields = Record<string, unknown>;

/** A query, or one operation of a bulk write. */
export interface Write {
  filter?: Fields;
  update?: object;
  replacement?: object;
  upsert?: boolean;
}

/** Moves each marked field to `$setOnInsert`, where it cannot touch a stored document, and fills it there. */
export async function fillUpserts(
  source: IdSource,
  fields: readonly GeneratedField[],
  writes: Write[],
): Promise<void> {
  const onInserts = new Map<object, Fields>();
  const slots = writes.flatMap((write) => {
    const fixed = equalitiesOf(write.filter);
    if (Array.isArray(write.update)) {
      const [empty] = emptySlotsOf(fixed, fields);
      if (empty) throw refusal(empty.field, 'an upsert by pipeline needs its value in the filter.');
      return [];
    }
    // Copies, because callers share one update between writes.
    const { $set, $setOnInsert, ...others } = { ...write.update } as Record<string, Fields | undefined>;
    const set = { ...$set };
    const onInsert = { ...$setOnInsert };
    const document = { ...fixed, ...others, ...set, ...onInsert };
    for (const { property } of fields) {
      const given = [onInsert, set, others].map((part) => part[property]).find((value) => !isEmpty(value));
      for (const part of [onInsert, set, others]) delete part[property];
      if (given !== undefined) onInsert[property] = given;
      Reflect.set(document, property, given ?? fixed[property]);
    }
    write.update = { ...others, ...($set && { $set: set }), $setOnInsert: onInsert };
    onInserts.set(document, onInsert);
    return emptySlotsOf(document, fields);
  });
  for (const [{ object, field }, id] of await fetchIds(source, slots)) {
    onInserts.get(object)![field.property] = id;
  }
}

/** A replacement has no part that applies on insert only, so it must bring its own IDs. */
export function checkReplacement(fields: readonly GeneratedField[], write: Write): void {
  const keepsKey = !write.upsert || !isEmpty(equalitiesOf(write.filter)._id);
  const needed = fields.filter(({ property }) => property !== '_id' || !keepsKey);
  const [empty] = emptySlotsOf(write.replacement ?? {}, needed);
  if (empty) throw refusal(empty.field, 'a replacement must hold its value. Give it, or use an update.');
}

/** What MongoDB copies from a filter into the document that it inserts. */
function equalitiesOf(filter: Fields = {}): Fields {
  const entries = Object.entries(filter).flatMap(([path, condition]): [string, unknown][] => {
    if (path === '$and' || path === '$or') {
      const parts = condition as Fields[];
      return path === '$or' && parts.length > 1
        ? []
        : parts.flatMap((part) => Object.entries(equalitiesOf(part)));
    }
    // Mongoose reads an array as `$in`.
    const operators = (Array.isArray(condition) ? { $in: condition } : Object(condition)) as Fields;
    if (!Object.keys(operators).some((key) => key.startsWith('$'))) return [[path, condition]];
    if ('$eq' in operators) return [[path, operators.$eq]];
    return Array.isArray(operators.$in) && operators.$in.length === 1 ? [[path, operators.$in[0]]] : [];
  });
  return Object.fromEntries(entries);
}
