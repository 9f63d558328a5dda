// Runs the checks of an app's boot, and prints each verdict in place of stopping at the first refusal.
import { Runtime } from '../core/runtime.js';
import { SetUp } from '../core/set-up.js';
import type { Settings } from '../core/settings.js';
import { Stores } from '../core/stores.js';
import { type Facts, IdGenError, type IdGenErrorCode } from '../errors.js';
import { describeLayout, LAYOUTS } from '../id/layout.js';
import type { LedgerClient } from '../ledger/client.js';
import type { Ledger } from '../ledger/ledger.js';
import { marksKey } from '../ledger/marks.js';
import { systemClock } from '../plumbing/clock.js';
import { keepAlive } from '../plumbing/deadline.js';
import { explainError } from '../redis/failures.js';
import { LUA } from '../redis/lua.generated.js';
import type { Pool } from '../redis/pool.js';
import { clockKey } from '../redis/scripts.js';
import { describeSkew } from '../timed/clock-script.js';
import type { HostInRedis } from '../timed/host-in-redis.js';
import { ledgerClock } from '../timed/ledger-clock.js';
import { WARN_SKEW_MS } from '../timed/stream.js';
import { YEAR_MS } from '../timed/time-limits.js';
import { type Command, REDIS_FLAGS } from './command.js';
import { optionsOf, settingsOf } from './options.js';
import { Warnings } from './warnings.js';

/** Under a hash that no script has, so that EVAL is tried as well as EVALSHA. */
const DOCTOR = { source: LUA.doctor, sha: '0'.repeat(40) };
const OLDEST_VERSION = '6.2';
const ENGINES = ['Valkey', 'Kvrocks', 'Dragonfly', 'Garnet', 'Redis'];

type Check = 'connection' | 'version' | 'permissions' | 'layout' | 'clock' | 'lifetime' | 'set-up';

const CHECK_OF: Partial<Record<IdGenErrorCode, Check>> = {
  PERMISSION_DENIED: 'permissions',
  STATE_MISMATCH: 'layout',
  CLOCK_SKEW: 'clock',
  TIME_EXHAUSTED: 'lifetime',
};

/** What was examined. Only a Redis has a host and an address. */
interface Subject extends Facts {
  of: 'redis' | 'ledger' | 'app';
  host?: number;
  address?: string;
}

interface Finding extends Subject {
  check: Check;
  status: 'ok' | 'warn' | 'fail';
  message: string;
}

/** Notes a check that did not fail. A warning takes the place of its message. */
type Pass = (check: Check, message: string, warning?: string | false, facts?: Facts) => void;

/** Runs the checks of one subject up to their first failure. */
async function examine(subject: Subject, checks: (pass: Pass) => Promise<void>): Promise<Finding[]> {
  const findings: Finding[] = [];
  try {
    await checks((check, message, warning, facts) =>
      findings.push({
        ...subject,
        check,
        status: warning ? 'warn' : 'ok',
        message: warning || message,
        ...facts,
      }),
    );
  } catch (error) {
    if (!(error instanceof IdGenError)) throw error;
    const { code, message } = error;
    findings.push({ ...subject, check: CHECK_OF[code] ?? 'connection', status: 'fail', message, code });
  }
  return findings;
}

/** The real ledger, but `open` only looks. Without its table, which a read would create, it is empty. */
function readOnly(real: Ledger): Ledger & { exists?: boolean } {
  const ledger: Ledger & { exists?: boolean } = {
    open: async () => void (ledger.exists = (await real.check?.())?.exists),
    reserve: async (name, reservation) => (ledger.exists ? real.reserve(name, reservation) : 0n),
    list: async (prefix, page) => (ledger.exists ? real.list(prefix, page) : []),
    place: real.place?.bind(real),
    now: real.now?.bind(real),
  };
  return ledger;
}

/** A boot learns of a refused write only by making it. Resolves to the server's INFO, and its stored identity. */
async function tryCommands(pool: Pool, key: string): Promise<string[]> {
  const reply = (await pool.run(DOCTOR, [key], [])).map(String);
  const [, , reason, ...commands] = reply;
  // Whether going without TIME alone is a fault depends on the ledger, so clock.lua is left to say.
  if (!reason || commands.join() === 'TIME') return reply;
  throw explainError(pool, `${commands.join(', ')}: ${reason}`, []);
}

function noteVersion(info: string, pass: Pass): void {
  const versionOf = (engine: string): string | undefined =>
    new RegExp(`^${engine}_version:\\D*([\\d.]+)`, 'im').exec(info)?.[1];
  const engine = ENGINES.find(versionOf);
  const version = engine && versionOf(engine);
  if (!version) return pass('version', '', 'Unknown: scripts may not call INFO.');
  const isOld = engine === 'Redis' && version.localeCompare(OLDEST_VERSION, 'en', { numeric: true }) < 0;
  const warning = isOld && `Redis ${version} is older than ${OLDEST_VERSION}, the oldest that is tested.`;
  pass('version', `${engine} ${version}`, warning, { version });
}

async function checkRedis(host: HostInRedis, settings: Settings, setUp: SetUp, pass: Pass): Promise<void> {
  const [{ pool, lastError }, { skewMs = 0 }, { namespace }] = [host.server, host, settings];
  if (lastError?.code === 'STORE_UNAVAILABLE') throw lastError;
  await pool.connect();
  pass('connection', pool.address);
  const [info = '', identity = ''] = await tryCommands(pool, clockKey(namespace));
  // An ACL may let in the clock's key and no other.
  for (const key of settings.counts ? [`${namespace}:counter:`, marksKey(namespace, '', '')] : [])
    await tryCommands(pool, key);
  noteVersion(info, pass);

  const [name] =
    Object.entries(LAYOUTS).find(([, layout]) => identity.startsWith(`${describeLayout(layout)}@`)) ?? [];
  if (name && lastError?.code === 'STATE_MISMATCH')
    throw new IdGenError(lastError.code, `${lastError.message} Its layout is called "${name}".`);
  if (lastError) throw lastError;
  if (setUp.unfitness) return pass('permissions', '', `${setUp.unfitness}, so the ledger serves.`);
  const withoutInfo = settings.redis.skipInfo && 'allowRepeatsAfterFailover is set: INFO is not used.';
  pass('permissions', 'Every command of the scripts is allowed', withoutInfo);
  const stored = identity ? (name ?? describeLayout(settings.layout)) : undefined;
  const news = stored ? `${stored}, as stored` : 'None stored yet: the first app to boot sets it';
  pass('layout', `${news} (namespace ${namespace})`, false, { stored });
  noteSkew(skewMs, host.name, pass);
}

function noteSkew(skewMs: number, name: string, pass: Pass): void {
  const warning = Math.abs(skewMs) > WARN_SKEW_MS && `${name} ${describeSkew(skewMs)}`;
  pass('clock', `${skewMs} ms from this machine's`, warning, { skewMs });
}

async function checkLedger(client: LedgerClient, { checks }: Runtime, pass: Pass): Promise<void> {
  // An app that does not need its ledger today may tomorrow.
  await client.open();
  const { exists } = client.ledger as ReturnType<typeof readOnly>;
  const table = exists
    ? 'Its table can be read and written'
    : 'No table yet: the first app to boot creates it';
  pass('connection', table, false, { exists });
  await checks.ledger();
  const time = ledgerClock(client, systemClock);
  await time.sync();
  noteSkew(time.nowMs() - systemClock.wallMs(), 'The ledger', pass);
}

async function checkApp({ checks }: Runtime, setUp: SetUp, warnings: Warnings, pass: Pass): Promise<void> {
  checks.redis();
  await checks.remembered();
  pass('set-up', setUp.summary, warnings.take().join(' '), { timed: setUp.timed, counters: setUp.counters });
  const { nowMs, endMs } = checks.lifetime();
  if (endMs === Infinity) return pass('lifetime', 'No generator depends on the time');
  const [end, yearsLeft] = [new Date(endMs).toISOString(), Math.floor(((endMs - nowMs) / YEAR_MS) * 10) / 10];
  pass('lifetime', `${yearsLeft} years left, until ${end}`, warnings.take().join(' '), { yearsLeft, end });
}

async function examineAll(settings: Settings, stores: Stores, warnings: Warnings): Promise<Finding[]> {
  const setUp = await SetUp.choose(settings, stores, false);
  const [runtime, { redis, ledger }] = [new Runtime(settings, stores, setUp), stores];
  const ofStores = await Promise.all([
    ...redis.map((host) => {
      const subject = { of: 'redis', host: host.server.host, address: host.server.address } as const;
      return examine(subject, (pass) => checkRedis(host, settings, setUp, pass));
    }),
    ledger ? examine({ of: 'ledger' }, (pass) => checkLedger(ledger, runtime, pass)) : [],
  ]);
  const findings = ofStores.flat();
  if (findings.some(({ status }) => status === 'fail')) return findings;
  return [...findings, ...(await examine({ of: 'app' }, (pass) => checkApp(runtime, setUp, warnings, pass)))];
}

function toText({ status, of, host, check, message }: Finding): string {
  const subject = of === 'redis' ? `host ${host}` : of;
  return `${status.padEnd(4)}  ${subject.padEnd(6)}  ${check.padEnd(11)}  ${message}`;
}

export const doctor: Command = {
  flags: REDIS_FLAGS,
  maxArguments: 0,

  async run(_, flags, output) {
    const given = settingsOf(optionsOf(flags));
    const settings = { ...given, retries: 0, ledger: given.ledger && readOnly(given.ledger) };
    const warnings = new Warnings();
    const stores = await Stores.create(settings, warnings);
    try {
      const findings = await keepAlive(examineAll(settings, stores, warnings));
      await output.rows(findings, toText);
      return findings.every(({ status }) => status !== 'fail');
    } finally {
      await stores.close();
      await given.ledger?.close?.();
    }
  },
};
