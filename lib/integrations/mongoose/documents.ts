import type { Document } from 'mongoose';
import { fetchIds, fillField, needsId, readingOf } from '../../entities/fill.js';
import { refusal } from '../../entities/generated-id.decorator.js';
import type { Value } from '../../entities/source.js';
import { Gatherer } from '../../plumbing/gather.js';
import { getOrAdd } from '../../plumbing/lru-cache.js';
import { expectWrite } from './gapless.js';
import { type Found, type Marks, valueOf } from './marks.js';
import type { Shape } from './shape.js';

/** An ID that depends on its document's scope, date or the like, and is not stored yet. `reading` is what those were. */
interface ScopedId {
  ref: Found;
  id: Value;
  reading: string;
}

const scopedIds = new WeakMap<Document, ScopedId[]>();
/** The documents that have such IDs, by key: the collection is given only a plain copy of each. */
const byKey = new Map<string, WeakRef<Document>>();
const collected = new FinalizationRegistry<string>((key) => byKey.get(key)?.deref() ?? byKey.delete(key));

/** Fills a document and its subdocuments. A number whose scope has changed since it was drawn is drawn again. */
export function fillDocument(marks: Marks, document: Document, shape: Shape): Promise<void> | undefined {
  const unstored = scopedIds.get(document)?.filter(({ ref }) => isNew(ref.object, document));
  for (const { ref } of unstored?.filter(isStale) ?? [])
    Reflect.set(ref.object, ref.field.property, undefined);
  let isLate = shape.variantFor(document).fields.some(({ when }) => when);
  const empty: Found[] = [];
  for (const ref of marks.emptyIn(document, shape, [], true)) {
    if (!isWritten(document, ref)) continue;
    if (marks.isLate(ref)) isLate = true;
    else empty.push(ref);
  }
  let filled: Promise<void> | undefined;
  if (unstored || empty.some(({ field }) => field.readsObject))
    filled = fillAndRemember(marks, document, empty, unstored ?? []);
  else if (empty.length > 0) filled = fillWithOthers(marks, empty);
  // A document is known by its key, which may be among those fields.
  return isLate ? Promise.resolve(filled).then(() => expectWrite(marks, document)) : filled;
}

async function fillAndRemember(
  marks: Marks,
  document: Document,
  empty: Found[],
  unstored: ScopedId[],
): Promise<void> {
  const made = unstored.filter(({ ref }) => !needsId(ref));
  scopedIds.set(document, made);
  const read = empty.map((ref) => ({ ...ref, reading: readingOf(ref) }));
  for (const [ref, id] of await fetchIds(marks.source, read)) {
    if (write(ref, id) && ref.field.readsObject) made.push({ ref, id, reading: ref.reading });
  }
  if (made.length === 0) return;
  const key = String(document._id);
  byKey.set(key, new WeakRef(document));
  collected.register(document, key);
}

const gatherers = new WeakMap<Marks, Gatherer<Found[], void>>();

/** `insertMany` validates each document by itself. Those that ask at the same moment share one call for each tag. */
function fillWithOthers(marks: Marks, empty: Found[]): Promise<void> {
  const create = (): Gatherer<Found[], void> =>
    new Gatherer<Found[], void>(async (take) => {
      for (const [ref, id] of await fetchIds(marks.source, take().flat())) write(ref, id);
      return [];
    });
  return getOrAdd(gatherers, marks, create).add(empty);
}

/** False if a concurrent call has filled the field meanwhile. */
function write(ref: Found, id: Value): boolean {
  if (!needsId(ref)) return false;
  fillField(ref, id);
  if (valueOf(ref) !== id) throw refusal(ref.field, 'a setter of the schema changes the ID. Remove it.');
  return true;
}

/** The last check before a document is sent: a hook may have run after the last fill. */
export function refuseStaleIds(id: unknown): void {
  if (byKey.size === 0) return;
  const key = String(id);
  const document = byKey.get(key)?.deref();
  byKey.delete(key);
  const stale = document && scopedIds.get(document)?.find(isStale);
  if (!stale) return;
  throw refusal(
    stale.ref.field,
    'a later hook changed what it was numbered by. Add that hook to the schema before withGeneratedIds.',
  );
}

function isStale({ ref, id, reading }: ScopedId): boolean {
  return valueOf(ref) === id && readingOf(ref) !== reading;
}

/** A stored subdocument that lacks its ID gets one when its path is written anyway, unless it was not loaded. */
function isWritten(document: Document, { object, shape, field }: Found): boolean {
  const path = shape.base?.name ?? shape.name;
  if (isNew(object, document)) return true;
  return path !== '' && document.isModified(path) && document.isSelected(`${path}.${field.property}`);
}

function isNew(object: object, document: Document): boolean {
  return Boolean(Reflect.get(object, '$isNew') ?? document.isNew);
}
