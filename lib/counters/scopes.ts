// Which scopes a call may give.
import { IdGenError, quote } from '../errors.js';
import type { IdFormat } from '../generators/format.js';
import type { Tag } from '../generators/generator.js';
import { type Call, wrongArgument } from '../options/call.js';
import { NOT_ASCII } from '../pins/migrations/counters.js';

/** Unicode can spell `é` in two ways, and both are one scope. */
export function composed(scope: string): string {
  return NOT_ASCII.test(scope) ? scope.normalize() : scope;
}

/** A scope that is missing by mistake would draw from the unscoped counter, and repeat a number of the real one. */
export class ScopeRule {
  constructor(
    private readonly tag: Tag,
    private readonly isRequired: boolean,
    private readonly opaque: OpaqueScopes,
  ) {}

  check({ scope, lacksScope }: Call): void {
    const { name, format } = this.tag;
    if (lacksScope) throw wrongArgument('scope', 'text or a whole number, or be left out', undefined);
    if (scope !== undefined) return this.opaque.check(scope, format);
    if (!this.isRequired && !format.showsScope) return;
    const reason = this.isRequired ? 'has requireScope' : 'has a pattern that shows {scope}';
    throw new IdGenError('INVALID_ARGUMENT', `The tag ${quote(name)} ${reason}. Call it with { scope }.`, {
      argument: 'scope',
    });
  }
}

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
