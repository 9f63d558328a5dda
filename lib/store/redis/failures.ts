import { IdGenError, type IdGenErrorCode, reasonOf } from '../../errors.js';

/** What the scripts and the connections run. */
export const LEAST_ACL = '+evalsha +eval +time +info +hmget +hget +hset +pexpire +select';

const KNOWN: readonly [RegExp, IdGenErrorCode, string][] = [
  [/WRONGPASS|NOAUTH|invalid password/, 'AUTH_FAILED', 'Check the user name and the password.'],
  [
    /NOPERM|ACL failure|user executing the script/,
    'PERMISSION_DENIED',
    `Grant the user ${LEAST_ACL} on the keys of the namespace.`,
  ],
  [/DB index is out of range|SELECT is not allowed/, 'INVALID_OPTIONS', 'Choose a db that this server has.'],
  [/^MOVED /, 'INVALID_OPTIONS', 'It is a Cluster node: write redis: { cluster: [url] }.'],
  [/cluster support disabled/, 'INVALID_OPTIONS', 'It is not a Cluster: give its URL alone.'],
  [/WRONGTYPE/, 'STATE_MISMATCH', 'Something else uses the keys of this namespace. Choose another.'],
];

/** Names one entry of the `redis` list. */
export interface HostName {
  readonly host: number;
  readonly address: string;
}

export function hostError({ host, address }: HostName, code: IdGenErrorCode, problem: string): IdGenError {
  return new IdGenError(code, `Redis host ${host} (${address}) ${problem}`, { host, address });
}

/** The one place where an error of ioredis becomes one of ours. */
export function explainError(name: HostName, error: unknown, passwords: readonly string[]): IdGenError {
  if (error instanceof IdGenError) return error;
  const cause = (error as { lastNodeError?: unknown } | undefined)?.lastNodeError ?? error;
  const reason = reasonOf(cause, passwords).replace(/\.?$/, '.');
  const known = KNOWN.find(([pattern]) => pattern.test(reasonOf(cause)));
  return known
    ? hostError(name, known[1], `refused: ${reason} ${known[2]}`)
    : hostError(name, 'STORE_UNAVAILABLE', `is unavailable: ${reason}`);
}

/** The refusals that both scripts can reply with. */
export function explainRefusal(name: HostName, [kind, detail]: readonly unknown[]): IdGenError {
  if (kind === 'info') {
    return hostError(
      name,
      'PERMISSION_DENIED',
      `does not let scripts call INFO (${String(detail)}), so a restart or failover would go unnoticed. Grant the ACL rule ` +
        '+info. Where that cannot be done, set allowRepeatsAfterFailover: true, and accept that IDs can repeat after ' +
        'a failover or a restart from an old snapshot.',
    );
  }
  const format = JSON.stringify(detail);
  return hostError(
    name,
    'STATE_MISMATCH',
    `holds state in format ${format}, from a later release. Upgrade this app.`,
  );
}

export function skewError(name: HostName, nowMs: number, wallMs: number, problem: string): IdGenError {
  const [redisTime, appTime] = [new Date(nowMs).toISOString(), new Date(wallMs).toISOString()];
  const { message, facts } = hostError(name, 'CLOCK_SKEW', problem);
  const advice = `Its clock says ${redisTime}, and this process's says ${appTime}. Set the wrong one right.`;
  return new IdGenError('CLOCK_SKEW', `${message} ${advice}`, { ...facts, redisTime, appTime });
}
