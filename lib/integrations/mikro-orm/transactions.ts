import type { MikroORM } from '@mikro-orm/core';
import { UnstoredNumbers } from '../../entities/unstored.js';
import { hookTransactions } from './internals.js';

/** The gapless numbers of a transaction or a savepoint, by the object that MikroORM calls its context. */
export type UnstoredIn = (ctx: object | undefined) => UnstoredNumbers | undefined;

export function followTransactions(orm: MikroORM): UnstoredIn {
  const all = new WeakMap<object, UnstoredNumbers>();
  hookTransactions(orm, {
    begun: (ctx, outer) => all.set(ctx, new UnstoredNumbers(outer && all.get(outer))),
    async commit(ctx, run) {
      all.get(ctx)?.checkCommit();
      await run();
      all.get(ctx)?.committed();
    },
    beforeRollback: (ctx) => all.get(ctx)?.rolledBack(),
  });
  return (ctx) => ctx && all.get(ctx);
}
