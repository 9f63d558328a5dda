import type { EntitySubscriberInterface, ObjectLiteral, QueryRunner } from 'typeorm';
import type { GeneratedField } from '../../entities/generated-id.decorator.js';
import type { Value } from '../../entities/source.js';
import { gapRefusal } from '../../entities/unstored.js';
import type { Column } from './marks.js';

/** A gapless number that was put on a row. */
interface Filled {
  row: ObjectLiteral;
  column: Column;
  id: unknown;
}

/** A transaction, or a savepoint in one. */
class Level {
  readonly filled: Filled[] = [];
  /** How often each number was drawn, less how often it was inserted. Scopes can share a number. */
  readonly unstored = new Map<string, { field: GeneratedField; count: number }>();

  add(key: string, field: GeneratedField, count: number): void {
    const sum = count + (this.unstored.get(key)?.count ?? 0);
    if (sum === 0) this.unstored.delete(key);
    else this.unstored.set(key, { field, count: sum });
  }
}

interface TransactionEvent {
  queryRunner: QueryRunner;
}

/**
 * Follows the gapless numbers of each transaction. A rollback gives them back, so they must leave the objects, or
 * a second `save` would store them again. A commit keeps them, so each must be in a row.
 */
export class GaplessNumbers implements EntitySubscriberInterface {
  private readonly levels = new WeakMap<QueryRunner, Level[]>();

  drawn(runner: QueryRunner, field: GeneratedField, ids: readonly Value[]): void {
    for (const id of ids) this.levelOf(runner).add(`${field.tag} ${id}`, field, 1);
  }

  filled(runner: QueryRunner, filled: Filled): void {
    this.levelOf(runner).filled.push(filled);
  }

  inserted(runner: QueryRunner, field: GeneratedField, id: unknown): void {
    if (runner.isTransactionActive) this.levelOf(runner).add(`${field.tag} ${id}`, field, -1);
  }

  afterTransactionStart({ queryRunner }: TransactionEvent): void {
    this.levels.set(queryRunner, [...(this.levels.get(queryRunner) ?? []), new Level()]);
  }

  beforeTransactionCommit({ queryRunner }: TransactionEvent): void {
    const [outermost, inner] = this.levels.get(queryRunner) ?? [];
    if (!outermost || inner) return;
    for (const { field, count } of outermost.unstored.values()) {
      if (count > 0) throw gapRefusal(field);
    }
  }

  afterTransactionCommit({ queryRunner }: TransactionEvent): void {
    const levels = this.levels.get(queryRunner) ?? [];
    const [ended, outer] = [levels.pop(), levels.at(-1)];
    if (!ended || !outer) return;
    for (const filled of ended.filled) outer.filled.push(filled);
    for (const [key, { field, count }] of ended.unstored) outer.add(key, field, count);
  }

  /** Before, because the rollback itself fails on a lost connection. */
  beforeTransactionRollback({ queryRunner }: TransactionEvent): void {
    for (const { row, column, id } of this.levels.get(queryRunner)?.pop()?.filled ?? []) {
      if (column.getEntityValue(row) === id) column.setEntityValue(row, undefined);
    }
  }

  private levelOf(runner: QueryRunner): Level {
    const level = this.levels.get(runner)?.at(-1) ?? new Level();
    if (!this.levels.get(runner)?.length) this.levels.set(runner, [level]);
    return level;
  }
}
