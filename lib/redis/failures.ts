import { type Facts, IdGenError, type IdGenErrorCode, reasonOf } from '../errors.js';

/** What the scripts and the connections run. */
export const LEAST_ACL = '+evalsha +eval +time +info +hmget +hget +hset +pexpire +select';

export interface HostHealth {
  /** Its host number. */
  host: number;
  address: string;
  up: boolean;
  /** Why it is not up. */
  cause?: 'unreachable' | 'full' | 'read-only' | 'busy' | 'clock' | 'refused';
  /** Its clock less this process's. */
  skewMs?: number;
}

type Cause = NonNullable<HostHealth['cause']>;

const REFUSALS: readonly [RegExp, IdGenErrorCode, string][] = [
  [
    /WRONGPASS|NOAUTH|invalid password|unauthenticated/,
    'AUTH_FAILED',
    'Check the user name and the password.',
  ],
  [
    /NOPERM|ACL failure|user executing the script/,
    'PERMISSION_DENIED',
    `Grant the user ${LEAST_ACL} on the keys of the namespace.`,
  ],
  [/DB index is out of range|SELECT is not allowed/, 'INVALID_OPTIONS', 'Choose a db that this server has.'],
  [/^MOVED /, 'INVALID_OPTIONS', 'It is a Cluster node: write redis: { cluster: [url] }.'],
  [/cluster support disabled/, 'INVALID_OPTIONS', 'It is not a Cluster: give its URL alone.'],
  [/WRONGTYPE/, 'STATE_MISMATCH', 'Something else uses the keys of this namespace. Choose another.'],
  // Lua's own errors, from a field that is not what the script wrote.
  [
    /attempt to (perform|compare|concatenate|index)|bad argument #/,
    'STATE_MISMATCH',
    'A key of the namespace holds damaged text. Delete that key.',
  ],
];

/** States of a server that answers, and that end without a change to the app. */
const CONDITIONS: readonly [RegExp, Cause, string][] = [
  [/\bOOM\b/, 'full', 'Free some of its memory, or raise its maxmemory.'],
  [/max number of clients/, 'full', 'Close other connections, or raise its maxclients.'],
  [/READONLY/, 'read-only', 'Give the address of the primary.'],
  [/MISCONF/, 'read-only', 'It takes no writes until it can save to its disk again.'],
  [/NOREPLICAS/, 'read-only', 'It takes no writes until it has min-replicas-to-write replicas again.'],
  [/\bLOADING\b/, 'busy', 'It serves once it has loaded its data.'],
  [/\bBUSY\b/, 'busy', 'Another script holds it up.'],
];

/** Names one entry of the `redis` list. */
export interface ServerName {
  readonly host: number;
  readonly address: string;
}

export function hostError(
  { host, address }: ServerName,
  code: IdGenErrorCode,
  problem: string,
  facts?: Facts,
): IdGenError {
  return new IdGenError(code, `Redis host ${host} (${address}) ${problem}`, { host, address, ...facts });
}

/** For the `catch` of work that may be left undone while Redis is away. It throws any other error. */
export function unlessRedisFailed(error: unknown): undefined {
  if (error instanceof IdGenError && (error.code === 'STORE_UNAVAILABLE' || 'host' in error.facts)) return;
  throw error;
}

/** Whether a host that fails so may come right by itself. */
export function mayPass(error: unknown): error is IdGenError & { code: 'STORE_UNAVAILABLE' | 'CLOCK_SKEW' } {
  return error instanceof IdGenError && (error.code === 'STORE_UNAVAILABLE' || error.code === 'CLOCK_SKEW');
}

/** One error for hosts that have all failed. It may pass unless every one of them refuses. */
export function errorOf(errors: readonly IdGenError[]): IdGenError {
  const [first] = errors;
  if (first && (errors.length === 1 || errors.every(({ code }) => code !== 'STORE_UNAVAILABLE')))
    return first;
  return new IdGenError('STORE_UNAVAILABLE', errors.map(({ message }) => message).join(' '), first?.facts);
}

export function causeOf({ code, facts }: IdGenError): Cause {
  if (code === 'CLOCK_SKEW') return 'clock';
  if (code !== 'STORE_UNAVAILABLE' && code !== 'CLOSED') return 'refused';
  return CONDITIONS.find(([, cause]) => cause === facts.cause)?.[1] ?? 'unreachable';
}

/** The one place where an error of ioredis becomes one of ours. */
export function explainError(name: ServerName, error: unknown, passwords: readonly string[]): IdGenError {
  if (error instanceof IdGenError) return error;
  const { lastNodeError = error } = Object(error) as { lastNodeError?: unknown };
  const text = reasonOf(lastNodeError ?? error);
  const reason = reasonOf(lastNodeError ?? error, passwords).replace(/\.?$/, '.');
  const refusal = REFUSALS.find(([pattern]) => pattern.test(text));
  if (refusal) return hostError(name, refusal[1], `refused: ${reason} ${refusal[2]}`);
  const [, cause, advice = 'Check that Redis runs and can be reached.'] =
    CONDITIONS.find(([pattern]) => pattern.test(text)) ?? [];
  return hostError(name, 'STORE_UNAVAILABLE', `is unavailable: ${reason} ${advice}`, cause && { cause });
}

/** The refusals that the scripts share. `facts.unfit` says why a server cannot serve safely, whatever its state. */
export function explainRefusal(name: ServerName, [kind, detail]: readonly unknown[]): IdGenError {
  const ledger = "give the app a ledger, which then serves in Redis's place";
  if (kind === 'info') {
    const unfit = `cannot show a restart to a script (${String(detail)})`;
    const advice =
      `Grant the ACL rule +info if that is the cause. Or ${ledger}. Or set allowRepeatsAfterFailover: true, and ` +
      'accept that IDs can repeat while two primaries serve.';
    return hostError(name, 'PERMISSION_DENIED', `${unfit}. ${advice}`, { unfit });
  }
  if (kind === 'time') {
    const unfit = `does not tell scripts the time (${String(detail)})`;
    const advice = `Grant the ACL rule +time if that is the cause. Or ${ledger}.`;
    return hostError(name, 'PERMISSION_DENIED', `${unfit}. ${advice}`, { unfit });
  }
  const format = JSON.stringify(detail);
  return hostError(
    name,
    'STATE_MISMATCH',
    `holds state in format ${format}, from a later release. Upgrade this app.`,
  );
}

/** An identity is `layout@host`, and a layout ends in its reserved shards. */
export function identityError(name: ServerName, stored: string, own: string): IdGenError {
  const [[layout = '', host], [ownLayout = '']] = [stored.split('@'), own.split('@')];
  const refuse = (problem: string): IdGenError => hostError(name, 'STATE_MISMATCH', problem);
  if (layout === ownLayout) {
    return refuse(
      `was host number ${host} before, and keeps that number. List each host once, in the same order in every ` +
        'app, and set firstHost to the number of the first.',
    );
  }
  if (layout.replace(/\d+$/, '') === ownLayout.replace(/\d+$/, '')) {
    return refuse(
      `remembers ${layout.split('/').at(-1)} reservedShards. To change them, move to an empty Redis, or another db ` +
        'of this one, with a firstHost that is not in use (docs/guides/moving-redis.md).',
    );
  }
  return refuse(
    `remembers the layout ${layout}, and this app has ${ownLayout} (epoch, then the bits of time, shard, ` +
      'sequence, partition and host, then reserved shards). Use the stored layout, or another namespace.',
  );
}

export function severalServersError(name: ServerName): IdGenError {
  return hostError(
    name,
    'STORE_UNAVAILABLE',
    'leads to more than one server, as a load balancer does. Give the address of one primary, or list each server.',
  );
}

export function skewError(name: ServerName, nowMs: number, wallMs: number, problem: string): IdGenError {
  const [redisTime, appTime] = [new Date(nowMs).toISOString(), new Date(wallMs).toISOString()];
  const advice = `Its clock says ${redisTime}, and this process's says ${appTime}. Set the wrong one right.`;
  return hostError(name, 'CLOCK_SKEW', `${problem} ${advice}`, { redisTime, appTime });
}
