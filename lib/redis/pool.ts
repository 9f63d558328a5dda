import { once } from 'node:events';
import { performance } from 'node:perf_hooks';
import { type IdGenError, reasonOf } from '../errors.js';
import { type Alarm, clearAlarm, setAlarm } from '../plumbing/deadline.js';
import { addressOf, createClient, type Ioredis, isCluster, passwordsOf, setPassword } from './clients.js';
import { explainError, hostError } from './failures.js';
import type { RedisClient, RedisEntry, RedisTarget } from './options.js';
import type { Script, ScriptRunner } from './scripts.js';

/** The connections to one entry of the `redis` list. */
export interface RedisPool {
  /** Its host number. */
  readonly host: number;
  readonly address: string;
  readonly clients: readonly RedisClient[];
}

/** What a command is told when its connection ends, whatever ended it. */
const CUT_OFF = /Connection is closed|Stream isn't writeable/;

interface Request {
  readonly client: RedisClient;
  readonly alarm: Alarm;
  reject(error: IdGenError): void;
}

/** Runs scripts on one host, each within `attemptMs`. The app's own client is used as it is, and left open. */
export class Pool implements RedisPool, ScriptRunner {
  readonly host: number;
  readonly address: string;
  readonly clients: readonly [RedisClient, ...RedisClient[]];
  readonly isCluster: boolean;
  private readonly owned: boolean;
  private readonly target: RedisTarget;
  private readonly connecting = new Map<RedisClient, Promise<void>>();
  /** ioredis rejects a failed connect with "Connection is closed", and emits the cause. */
  private lastError: unknown = undefined;
  private turn = 0;
  private closed = false;

  constructor(
    ioredis: Ioredis,
    { host, target }: RedisEntry,
    size: number,
    private readonly attemptMs: number,
    onLost: (error: IdGenError) => void,
  ) {
    [this.host, this.target] = [host, target];
    this.owned = target.kind !== 'client';
    const create = (): RedisClient => createClient(ioredis, target, attemptMs);
    this.clients = [create(), ...Array.from({ length: this.owned ? size - 1 : 0 }, create)];
    this.address = addressOf(this.clients[0], target);
    this.isCluster = isCluster(this.clients[0]);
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
      const sent = client.evalsha(sha, keys.length, ...keys, ...args);
      const request = this.watch(client, reject);
      const answer = (reply: unknown): void => {
        clearAlarm(request.alarm);
        resolve(reply as unknown[]);
      };
      sent.then(answer, (error: unknown) => {
        if (!reasonOf(error).includes('NOSCRIPT')) return this.fail(request, error);
        client.eval(source, keys.length, ...keys, ...args).then(answer, (error) => this.fail(request, error));
      });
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
      const request = this.watch(client, reject);
      connecting.then(
        () => (clearAlarm(request.alarm), resolve()),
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

  private watch(client: RedisClient, reject: Request['reject']): Request {
    const alarm = setAlarm(performance.now() + this.attemptMs, () => {
      this.leave(client);
      reject(this.explain(`no reply in ${this.attemptMs} ms`));
    });
    return { client, alarm, reject };
  }

  private fail(request: Request, error: unknown): void {
    if (!clearAlarm(request.alarm)) return;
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
