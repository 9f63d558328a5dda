import type { EntitySubscriberInterface, QueryRunner } from 'typeorm';
import { UnstoredNumbers } from '../../entities/unstored.js';

interface TransactionEvent {
  queryRunner: QueryRunner;
}

/** Follows the transactions and savepoints of each query runner. */
export class GaplessNumbers implements EntitySubscriberInterface {
  private readonly innermost = new WeakMap<QueryRunner, UnstoredNumbers | undefined>();

  in(runner: QueryRunner): UnstoredNumbers {
    const unstored = this.innermost.get(runner) ?? new UnstoredNumbers();
    if (runner.isTransactionActive) this.innermost.set(runner, unstored);
    return unstored;
  }

  afterTransactionStart({ queryRunner }: TransactionEvent): void {
    this.innermost.set(queryRunner, new UnstoredNumbers(this.innermost.get(queryRunner)));
  }

  beforeTransactionCommit({ queryRunner }: TransactionEvent): void {
    this.innermost.get(queryRunner)?.checkCommit();
  }

  afterTransactionCommit({ queryRunner }: TransactionEvent): void {
    this.end(queryRunner)?.committed();
  }

  /** Before, because the rollback itself fails on a lost connection. */
  beforeTransactionRollback({ queryRunner }: TransactionEvent): void {
    this.end(queryRunner)?.rolledBack();
  }

  private end(runner: QueryRunner): UnstoredNumbers | undefined {
    const ended = this.innermost.get(runner);
    this.innermost.set(runner, ended?.outer);
    return ended;
  }
}
