import type { FieldRef } from './fill.js';
import { type GeneratedField, refusal } from './generated-id.decorator.js';
import { type IdService, type IdSource, watchDraws } from './source.js';

export function gapRefusal(field: GeneratedField): Error {
  return refusal(
    field,
    'a write failed after it took a gapless number, so this commit would leave a gap. ' +
      'Roll back, or put a write that may fail in a nested transaction.',
  );
}

/**
 * The gapless numbers that one transaction, or one savepoint, has drawn and not yet stored. A transaction outlives a
 * failed statement on MySQL, and a write that the ORM itself refuses on any database.
 */
export class UnstoredNumbers {
  private readonly rows = new Map<object, GeneratedField>();

  /** Runs `fetch`, which draws the IDs of these fields from the source that it is given. */
  async draw<T>(
    ids: IdService,
    refs: readonly FieldRef[],
    fetch: (source: IdSource) => Promise<T>,
  ): Promise<T> {
    const gapless = [...new Set(refs.map(({ field }) => field))].filter(
      ({ tag }) => ids.describe(tag).gapless,
    );
    if (gapless.length === 0) return fetch(ids);
    // If the fetch fails halfway, its numbers reach no row.
    const noRow = {};
    const result = await fetch(
      watchDraws(ids, (tag) => {
        for (const field of gapless) if (field.tag === tag) this.rows.set(noRow, field);
      }),
    );
    this.rows.delete(noRow);
    for (const { object, field } of refs) if (gapless.includes(field)) this.rows.set(object, field);
    return result;
  }

  stored(rows: readonly object[]): void {
    for (const row of rows) this.rows.delete(row);
  }

  checkCommit(): void {
    for (const field of this.rows.values()) throw gapRefusal(field);
  }
}
