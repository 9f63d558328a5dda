import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { type IdGenError, reasonOf } from '../errors.js';
import { addressOf, createClient, isCluster, passwordsOf, setPassword } from './clients.js';
import { explainError, hostError } from './failures.js';
import type { RedisClient, RedisTarget } from './target.js';
import { Watchdog } from '../store/redis/watchdog.js';

/** The connections to one entry of the `redis` list. */
export interface RedisPool {
  /** Its host number. */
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

/** What a command is told when its connection ends, whatever ended it. */
const CUT_OFF = /Connection is closed|Stream isn't writeable/;

interface Request {
  readonly client: RedisClient;
  reject(error: IdGenError): void;
}

/** Runs scripts on one host, each within `attemptMs`. The app's own client is used as it is, and left open. */
export class Pool implements RedisPool {
  readonly address: string;
  readonly clients: readonly [RedisClient, ...RedisClient[]];
  /** On a Cluster, the keys of one script must share a hash slot. */
  readonly isCluster: boolean;
  private readonly owned: boolean;
  private readonly watchdog: Watchdog<Request>;
  private readonly connecting = new Map<RedisClient, Promise<void>>();
  /** ioredis rejects a failed connect with "Connection is closed", and emits the cause. */
  private lastError: unknown = undefined;
  private turn = 0;
  private closed = false;

  constructor(
    readonly host: number,
    private readonly target: RedisTarget,
    size: number,
    attemptMs: number,
    onLost: (error: IdGenError) => void,
  ) {
    this.owned = target.kind !== 'client';
    const create = (): RedisClient => createClient(target, attemptMs);
    this.clients = [create(), ...Array.from({ length: this.owned ? size - 1 : 0 }, create)];
    this.address = addressOf(this.clients[0], target);
    this.isCluster = isCluster(this.clients[0]);
    this.watchdog = new Watchdog(attemptMs, (request) => {
      this.leave(request.client);
      request.reject(this.explain(`no reply in ${attemptMs} ms`));
    });
    for (const client of this.owned ? this.clients : []) {
      client.on('error', (error) => (this.lastError = error));
      client.on('end', () => onLost(hostError(this, 'STORE_UNAVAILABLE', 'closed the connection.')));
    }
  }

  async connect(): Promise<void> {
    await Promise.all(this.clients.map((client) => this.connectOnce(client)));
  }

  run(
    { sha, source }: Script,
    keys: string[],
    args: (string | number)[],
    affinity = this.turn++,
  ): Promise<unknown[]> {
    const client = this.clients[affinity % this.clients.length] ?? this.clients[0];
    return new Promise((resolve, reject) => {
      const request = { client, reject };
      const answer = (reply: unknown): void => {
        this.watchdog.release(request);
        resolve(reply as unknown[]);
      };
      client.evalsha(sha, keys.length, ...keys, ...args).then(answer, (error: unknown) => {
        if (!reasonOf(error).includes('NOSCRIPT')) return this.fail(request, error);
        client.eval(source, keys.length, ...keys, ...args).then(answer, (error) => this.fail(request, error));
      });
      this.watchdog.watch(request);
    });
  }

  leaveAll(): void {
    for (const client of this.clients) this.leave(client);
  }

  close(): void {
    this.closed = true;
    for (const client of this.owned ? this.clients : []) if (client.status !== 'end') client.disconnect();
  }

  private connectOnce(client: RedisClient): Promise<void> {
    const connecting =
      this.connecting.get(client) ?? this.open(client).finally(() => this.connecting.delete(client));
    this.connecting.set(client, connecting);
    return new Promise((resolve, reject) => {
      const request = { client, reject };
      this.watchdog.watch(request);
      connecting.then(
        () => (this.watchdog.release(request), resolve()),
        (error: unknown) => this.fail(request, error),
      );
    });
  }

  private async open(client: RedisClient): Promise<void> {
    const connects = client.status === 'wait' || (this.owned && client.status === 'end');
    // A cluster client connects to its nodes whenever it needs one.
    if (connects || this.isCluster) await this.renewPassword(client);
    if (!this.owned && (client.status === 'connecting' || client.status === 'connect'))
      await once(client, 'ready');
    if (connects && !this.closed) {
      this.lastError = undefined;
      await client.connect().catch((error: unknown) => Promise.reject(this.lastError ?? error));
    }
    if (client.status !== 'ready') throw new Error(`its client is in the state "${client.status}"`);
    // ioredis goes on in db 0 when its own SELECT fails.
    if (this.owned && !isCluster(client) && client.options.db) await client.select(client.options.db);
  }

  private async renewPassword(client: RedisClient): Promise<void> {
    const source = 'password' in this.target && this.target.password;
    if (!source) return;
    const password: unknown = await source();
    if (typeof password !== 'string')
      throw hostError(this, 'AUTH_FAILED', 'has a password function that gave no text.');
    setPassword(client, password);
  }

  private fail(request: Request, error: unknown): void {
    if (!this.watchdog.release(request)) return;
    const reason = reasonOf(error);
    if (/READONLY|NOAUTH/.test(reason)) this.leave(request.client);
    request.reject(this.explain(CUT_OFF.test(reason) ? (this.lastError ?? error) : error));
  }

  private explain(error: unknown): IdGenError {
    return explainError(this, error, passwordsOf(this.clients[0], this.target));
  }

  /** A server that is silent or has become a replica may stay so, and a new connection can reach the new primary. */
  private leave(client: RedisClient): void {
    if (!this.owned) return;
    if (isCluster(client)) client.refreshSlotsCache();
    else client.stream?.destroy();
  }
}
