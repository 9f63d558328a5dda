import type { MikroORM } from '@mikro-orm/core';
import { around } from './patch.js';

/** The transactions of one ORM, by the object that MikroORM calls their context. */
export class Transactions {
  private readonly undos = new WeakMap<object, (() => void)[]>();

  constructor(orm: MikroORM) {
    // MikroORM has no event for a rollback to a savepoint.
    const connection = orm.em.getConnection('write');
    around<[{ ctx?: object }?], Promise<object>>(connection, 'begin', async (begin, options) => {
      const inner = await begin(options);
      this.onRollback(options?.ctx, () => this.undo(inner));
      return inner;
    });
    around<[object, ...unknown[]], Promise<void>>(connection, 'rollback', (rollback, ctx, ...rest) => {
      this.undo(ctx);
      return rollback(ctx, ...rest);
    });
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
