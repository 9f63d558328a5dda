import { UnstoredNumbers } from '../../entities/unstored.js';
import { unsupported } from './schema.js';

type Action = 'start' | 'commit' | 'rollback';

/** What all extensions of one client share. A nested transaction has the `id` of the one around it. */
export interface Engine {
  transaction(action: Action, headers: unknown, info: { id?: string }): Promise<{ id: string } | undefined>;
}

const watched = new WeakMap<Engine, Commits>();

/** Refuses the commit of an interactive transaction that would leave a gap. No extension sees a commit. */
export class Commits {
  /** For each open transaction: itself, and then its savepoints. */
  private readonly levels = new Map<string | undefined, UnstoredNumbers[]>();

  static of(engine: Engine | undefined): Commits {
    if (typeof engine?.transaction !== 'function') throw unsupported('does not show its commits');
    const commits = watched.get(engine) ?? new Commits(engine);
    watched.set(engine, commits);
    return commits;
  }

  private constructor(engine: Engine) {
    const run = engine.transaction.bind(engine);
    engine.transaction = async (action, headers, info) => {
      if (action === 'start') {
        const started = await run(action, headers, info);
        this.levels.set(started?.id, [...(this.levels.get(started?.id) ?? []), new UnstoredNumbers()]);
        return started;
      }
      const levels = this.levels.get(info.id) ?? [];
      // Prisma follows a failed commit with a rollback, which ends the level.
      if (action === 'commit') {
        levels.at(-1)?.checkCommit();
        await run(action, headers, info);
      }
      levels.pop();
      if (levels.length === 0) this.levels.delete(info.id);
      return action === 'commit' ? undefined : run(action, headers, info);
    };
  }

  /** Nothing for a transaction that has ended, or that began before the client was extended. */
  unstoredIn(id: string | undefined): UnstoredNumbers | undefined {
    return this.levels.get(id)?.at(-1);
  }
}
