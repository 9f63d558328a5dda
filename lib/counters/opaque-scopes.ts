import { IdGenError, quote } from '../errors.js';
import type { IdFormat } from '../generators/format.js';

/**
 * An opaque ID's text changes with the key. As a scope it would then name a new counter, which would print the old
 * one's numbers again. So such a scope counts under the ID's number.
 */
export class OpaqueScopes {
  private readonly opaque: [tag: string, format: IdFormat][];

  constructor(formats: [tag: string, format: IdFormat][]) {
    this.opaque = formats.filter(([, { encoding }]) => encoding === 'opaque');
  }

  /** A pattern that shows its scope prints no text twice, and must not print the hidden number. */
  find(scope: string, counting: IdFormat): { tag: string; number: string } | undefined {
    if (counting.showsScope) return undefined;
    for (const [tag, format] of this.opaque) {
      const number = format.decode(scope);
      if (number !== undefined) return { tag, number };
    }
    return undefined;
  }

  /** Refused and not decoded, because a process that does not declare the ID's tag could not do the same. */
  check(scope: string, counting: IdFormat): void {
    const tag = this.find(scope, counting)?.tag;
    if (tag === undefined) return;
    throw new IdGenError(
      'INVALID_ARGUMENT',
      `scope is an opaque ID of the tag ${quote(tag)}. Its text changes with the key, and the count would then ` +
        `begin again. Give its number: ids.decode(scope, ${quote(tag)}).`,
      { argument: 'scope' },
    );
  }
}
