import { type GeneratedField, refusal } from './generated-id.decorator.js';

/**
 * The gapless numbers that one transaction, or one savepoint, has drawn and not yet stored. A transaction outlives a
 * failed statement on MySQL, and a write that the ORM itself refuses on any database.
 */
export class UnstoredNumbers {
  /** How often each number was drawn, less how often it was stored. Two scopes can have the same number. */
  private readonly counts = new Map<string, { field: GeneratedField; count: number }>();
  private readonly undos: (() => void)[] = [];

  /** `outer` belongs to the transaction or the savepoint around a savepoint. */
  constructor(readonly outer?: UnstoredNumbers) {}

  drawn(field: GeneratedField, id: unknown): void {
    this.add(keyOf(field, id), field, 1);
  }

  /** Call it with the marked fields of rows that have been written. IDs that were not drawn here are passed over. */
  stored(refs: readonly { object: object; field: GeneratedField }[]): void {
    if (this.counts.size === 0 && !this.outer) return;
    for (const { object, field } of refs) {
      const key = keyOf(field, Reflect.get(object, field.property));
      if (this.countOf(key) > 0) this.add(key, field, -1);
    }
  }

  onRollback(undo: () => void): void {
    this.undos.push(undo);
  }

  /** Call it before the commit. A savepoint's numbers are checked with the transaction around it. */
  checkCommit(): void {
    if (this.outer) return;
    for (const { field } of this.counts.values()) {
      throw refusal(
        field,
        'a write failed after it took a gapless number, so this commit would leave a gap. ' +
          'Roll back, or put a write that may fail in a nested transaction.',
      );
    }
  }

  committed(): void {
    for (const [key, { field, count }] of this.counts) this.outer?.add(key, field, count);
    for (const undo of this.undos.splice(0)) this.outer?.onRollback(undo);
  }

  /** The numbers go back to their counters. They leave the objects too, or a second write would repeat them. */
  rolledBack(): void {
    for (const undo of this.undos.splice(0)) undo();
  }

  private countOf(key: string): number {
    return (this.counts.get(key)?.count ?? 0) + (this.outer?.countOf(key) ?? 0);
  }

  private add(key: string, field: GeneratedField, more: number): void {
    const count = more + (this.counts.get(key)?.count ?? 0);
    if (count === 0) this.counts.delete(key);
    else this.counts.set(key, { field, count });
  }
}

function keyOf({ tag }: GeneratedField, id: unknown): string {
  return `${tag} ${String(id)}`;
}
