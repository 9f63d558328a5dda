/** What counts as an ID, best first: those that hold a time, other long numbers, an order's ID and a UUID. */
const KINDS = [/\d{19}(?=n?\b)/, /\d{17,}(?=n?\b)/, /ord_\w+/, /[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}/].map(
  ({ source }) => new RegExp(`(?<![\\da-z-])${source}`, 'gi'),
);
/** The value of a field, as in `"id": "1000"` or `id=1,000`. A field whose name ends in "id" comes first. */
const VALUES = ['id', '[a-z]'].map(
  (name) => new RegExp(String.raw`${name}[\\"' ]*[:=][\\"'\s]*((?:[^\s"'\\,;&}]|,(?=\d{3}))+)`, 'i'),
);
const IN_THOUSANDS = /^\d{1,3}([,.'_\s]\d{3})+$/;
const PUNCTUATION_AROUND = /^[^\p{L}\p{N}-]+|[^\p{L}\p{N}]+$/gu;
const MAX_LENGTH = 100;

/** The ID in text from JSON, a log or a table. With none, it gives the bare value, for the app to say what is wrong. */
export function idIn(pasted: string): string {
  const [id, ...others] = new Set(KINDS.map((kind) => pasted.match(kind)).find(Boolean));
  if (others.length > 0) throw new Error(`This holds ${others.length + 1} IDs. Paste one.`);
  const value = VALUES.map((field) => field.exec(pasted)?.[1]).find(Boolean) ?? pasted;
  const bare = id ?? value.replace(PUNCTUATION_AROUND, '');
  if (bare === '' || bare.length > MAX_LENGTH) throw new Error('There is no ID in this text.');
  return IN_THOUSANDS.test(bare) ? bare.replace(/\D/g, '') : bare;
}
