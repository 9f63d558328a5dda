const MAX_NAME_LENGTH = 128;
export const NAME_RULE = `text of 1 to ${MAX_NAME_LENGTH} characters`;
/** The tag of a call that gives none. */
export const DEFAULT_TAG = 'default';

/** A tag or a scope without stray spaces, or `undefined` if it is none. */
export function toName(value: unknown): string | undefined {
  const name = typeof value === 'string' ? value.trim() : '';
  return name.length > 0 && name.length <= MAX_NAME_LENGTH ? name : undefined;
}
