import type { MikroORM } from '@mikro-orm/core';
import { UnstoredNumbers } from '../../entities/unstored.js';
import { around } from './patch.js';

/** The transactions of one ORM, by the object that MikroORM calls their context. */
export class Transactions {
  private readonly undos = new WeakMap<object, (() => void)[]>();
  private readonly unstored = new WeakMap<object, UnstoredNumbers>();

  constructor(orm: MikroORM) {
    // MikroORM has no event for a rollback to a savepoint.
    const connection = orm.em.getConnection('write');
    around<[{ ctx?: object }?], Promise<object>>(connection, 'begin', async (begin, options) => {
      const inner = await begin(options);
      this.onRollback(options?.ctx, () => this.undo(inner));
      return inner;
    });
    around<[object, ...unknown[]], Promise<void>>(connection, 'commit', async (commit, ctx, ...rest) => {
      this.unstored.get(ctx)?.checkCommit();
      return commit(ctx, ...rest);
    });
    around<[object, ...unknown[]], Promise<void>>(connection, 'rollback', (rollback, ctx, ...rest) => {
      this.undo(ctx);
      return rollback(ctx, ...rest);
    });
  }

  /** With no transaction, no gapless number is drawn. */
  unstoredIn(ctx: object | undefined): UnstoredNumbers {
    const unstored = (ctx && this.unstored.get(ctx)) ?? new UnstoredNumbers();
    if (ctx) this.unstored.set(ctx, unstored);
    return unstored;
  }

  onRollback(ctx: object | undefined, undo: () => void): void {
    if (!ctx) return;
    const undos = this.undos.get(ctx) ?? [];
    this.undos.set(ctx, undos);
    undos.push(undo);
  }

  private undo(ctx: object): void {
    for (const undo of this.undos.get(ctx)?.splice(0) ?? []) undo();
  }
}
