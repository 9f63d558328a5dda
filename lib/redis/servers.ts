import { IdGenError, isTransient } from '../errors.js';
import type { Clock } from '../plumbing/clock.js';
import { errorOf, explainError } from './failures.js';
import { LUA } from './lua.generated.js';
import { clockKey, script, type ScriptRunner, type Server } from './scripts.js';

const FIELD = script(LUA.field);
const RETRY_MS = 20;

type Update = (stored: string) => string;

/** Named texts that the apps of a namespace must agree on. Each server has its own copy. One that is not set is `''`. */
export interface Fields {
  /** Reads a field on each server that answers. `update` replaces it, in one step with the reading. */
  ask(name: string, update?: Update): Promise<string[]>;
  /** The same, but it fails unless a server answers. */
  require(name: string, update?: Update): Promise<string[]>;
  /** Reads as `require` does, but tries no server again. */
  glance(name: string): Promise<string[]>;
}

/** Reads a field on one server, or updates it. Resolves to its value now. */
export async function fieldOn(
  runner: ScriptRunner,
  namespace: string,
  name: string,
  update: Update = (stored) => stored,
): Promise<string> {
  const run = async (...change: string[]): Promise<string> =>
    String((await runner.run(FIELD, [clockKey(namespace)], [name, ...change]))[0]);
  let stored = await run();
  // It goes round again only if another process wrote in between.
  for (let wanted; (wanted = update(stored)) !== stored;) {
    stored = await run(stored, wanted);
    if (stored === wanted) break;
  }
  return stored;
}

/** What goes to every server of the `redis` list at once. The list may be empty. */
export class Servers implements Fields {
  /** When the first of the requests was sent that the first server has failed in a row. */
  private failingSince = Infinity;

  /** `patienceMs` is how long the first server must fail before `onEachPatiently` goes on without it. */
  constructor(
    readonly list: readonly Server[],
    readonly namespace: string,
    private readonly clock: Clock,
    private readonly patienceMs: number,
  ) {}

  /** One try on each. A server that is down or fails gives its error. */
  onEach<T>(work: (server: Server) => Promise<T>): Promise<(T | IdGenError)[]> {
    return Promise.all(
      this.list.map((server) => work(server).catch((error: unknown) => explainError(server, error, []))),
    );
  }

  /** The first server may hold the numbers of `ledger: 'redis'`, so one lost reply is not taken for an outage. */
  async onEachPatiently<T>(work: (server: Server) => Promise<T>): Promise<(T | IdGenError)[]> {
    const { clock } = this;
    for (;;) {
      const sentAt = clock.monotonicMs();
      const replies = await this.onEach(work);
      this.failingSince = isTransient(replies[0]) ? Math.min(this.failingSince, sentAt) : Infinity;
      if (this.failingSince === Infinity || clock.monotonicMs() >= this.failingSince + this.patienceMs)
        return replies;
      await clock.sleep(RETRY_MS);
    }
  }

  async ask(name: string, update?: Update): Promise<string[]> {
    return (await this.field(name, update)).filter((value) => typeof value === 'string');
  }

  require(name: string, update?: Update): Promise<string[]> {
    return this.field(name, update).then(atLeastOne);
  }

  glance(name: string): Promise<string[]> {
    return this.onEach((server) => fieldOn(server, this.namespace, name)).then(atLeastOne);
  }

  private field(name: string, update: Update | undefined): Promise<(string | IdGenError)[]> {
    return this.onEachPatiently((server) => fieldOn(server, this.namespace, name, update));
  }
}

function atLeastOne(replies: (string | IdGenError)[]): string[] {
  const values = replies.filter((value) => typeof value === 'string');
  if (values.length === 0) throw errorOf(replies.filter((reply) => reply instanceof IdGenError));
  return values;
}
