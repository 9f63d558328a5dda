import { createHash } from 'node:crypto';
import { type IdGenError, reasonOf } from '../../errors.js';
import { withTimeout } from '../../batching/clock.js';
import { addressOf, createClient, isCluster, passwordsOf } from './clients.js';
import { explainError, hostError } from './failures.js';
import type { RedisClient, RedisTarget } from './target.js';

/** The connections to one entry of the `redis` list. */
export interface RedisPool {
  /** Its position in the list. */
  readonly host: number;
  readonly address: string;
  readonly clients: readonly RedisClient[];
}

export interface Script {
  readonly source: string;
  readonly sha: string;
}

export function script(source: string): Script {
  return { source, sha: createHash('sha1').update(source).digest('hex') };
}

/** Runs scripts on one host, each within `attemptMs`. The app's own client is used as it is, and left open. */
export class Pool implements RedisPool {
  readonly address: string;
  readonly clients: readonly RedisClient[];
  private readonly owned: boolean;
  private readonly passwords: () => string[];
  private readonly connecting = new Map<RedisClient, Promise<void>>();
  /** ioredis rejects a failed connect with "Connection is closed", and emits the cause. */
  private lastError: unknown = undefined;
  private turn = 0;

  constructor(
    readonly host: number,
    target: RedisTarget,
    size: number,
    private readonly attemptMs: number,
    onLost: (error: IdGenError) => void,
  ) {
    this.owned = target.kind !== 'client';
    this.clients = Array.from({ length: this.owned ? size : 1 }, () => createClient(target, attemptMs));
    const first = this.clients[0]!;
    this.address = addressOf(first, target);
    this.passwords = () => passwordsOf(first, target);
    for (const client of this.owned ? this.clients : []) {
      client.on('error', (error) => (this.lastError = error));
      client.on('end', () => onLost(hostError(this, 'STORE_UNAVAILABLE', 'closed the connection.')));
    }
  }

  async connect(): Promise<void> {
    await Promise.all(this.clients.map((client) => this.bounded(client, this.connectOnce(client))));
  }

  run({ sha, source }: Script, key: string, args: (string | number)[]): Promise<unknown[]> {
    const client = this.clients[(this.turn = (this.turn + 1) % this.clients.length)]!;
    const reply = client.evalsha(sha, 1, key, ...args).catch((error: Error) => {
      if (!error.message.includes('NOSCRIPT')) throw error;
      return client.eval(source, 1, key, ...args);
    });
    return this.bounded(client, reply as Promise<unknown[]>);
  }

  close(): void {
    for (const client of this.owned ? this.clients : []) if (client.status !== 'end') client.disconnect();
  }

  private connectOnce(client: RedisClient): Promise<void> {
    let connecting = this.connecting.get(client);
    if (!connecting) {
      connecting = this.open(client).finally(() => this.connecting.delete(client));
      this.connecting.set(client, connecting);
    }
    return connecting;
  }

  private async open(client: RedisClient): Promise<void> {
    if (client.status === 'wait' || (this.owned && client.status === 'end')) {
      this.lastError = undefined;
      await client.connect().catch((error: unknown) => Promise.reject(this.lastError ?? error));
    }
    if (client.status !== 'ready') throw new Error(`its client is in the state "${client.status}"`);
    // ioredis goes on in db 0 when its own SELECT fails.
    if (this.owned && !isCluster(client) && client.options.db) await client.select(client.options.db);
  }

  private bounded<T>(client: RedisClient, work: Promise<T>): Promise<T> {
    return withTimeout(this.attemptMs, work, () => {
      this.leave(client);
      return new Error(`no reply in ${this.attemptMs} ms`);
    }).catch((error: unknown) => {
      if (reasonOf(error).includes('READONLY')) this.leave(client);
      throw explainError(this, error, this.passwords());
    });
  }

  /** A server that is silent or has become a replica may stay so, and a new connection can reach the new primary. */
  private leave(client: RedisClient): void {
    if (!this.owned) return;
    if (isCluster(client)) client.refreshSlotsCache();
    else client.stream?.destroy();
  }
}
