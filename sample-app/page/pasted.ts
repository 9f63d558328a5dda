/** A long number, an order's ID or a UUID that is no part of a longer word. */
const ID = /(?<![\da-z-])(\d{17,}(?=n?\b)|ord_\w+|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12})/gi;
const IN_THOUSANDS = /^\d{1,3}([,.'_\s]\d{3})+$/;
const PUNCTUATION_AROUND = /^[^\p{L}\p{N}-]+|[^\p{L}\p{N}]+$/gu;
const MAX_LENGTH = 100;

/** The ID in text from JSON, a log or a table. With none, it gives the bare text, for the app to say what is wrong. */
export function idIn(pasted: string): string {
  const [id, ...others] = new Set(pasted.match(ID));
  if (others.length > 0) throw new Error(`This holds ${others.length + 1} IDs. Paste one.`);
  const bare = id ?? pasted.replace(PUNCTUATION_AROUND, '');
  if (bare === '' || bare.length > MAX_LENGTH) throw new Error('There is no ID in this text.');
  return IN_THOUSANDS.test(bare) ? bare.replace(/\D/g, '') : bare;
}
