import { type Facts, IdGenError, type IdGenErrorCode } from '../errors.js';
import { systemClock } from '../batching/clock.js';
import { Monitor } from '../batching/monitor.js';
import { checkTime, YEAR_MS } from '../strategies/time-limits.js';
import { describeLayout, LAYOUTS } from '../id/layout.js';
import { allDeclared, type Settings } from '../core/settings.js';
import { clockKey, ClockScript, type ScriptRunner } from '../store/redis/clock-script.js';
import { explainError } from '../store/redis/failures.js';
import { LUA } from '../store/redis/lua.generated.js';
import { Pool, script } from '../store/redis/pool.js';
import type { RedisEntry, RedisSettings } from '../store/redis/target.js';
import { Inspector } from '../core/inspector.js';
import { Warnings } from './warnings.js';

/** Under a hash that no script has, so that EVAL is tried as well as EVALSHA. */
const DOCTOR = { source: LUA.doctor, sha: '0'.repeat(40) };
const OLDEST_VERSION = '6.2';

type Check = 'connection' | 'version' | 'permissions' | 'layout' | 'clock' | 'lifetime';

const CHECK_OF: Partial<Record<IdGenErrorCode, Check>> = {
  PERMISSION_DENIED: 'permissions',
  STATE_MISMATCH: 'layout',
  CLOCK_SKEW: 'clock',
  TIME_EXHAUSTED: 'lifetime',
};

export interface Finding extends Facts {
  host: number;
  address: string;
  check: Check;
  status: 'ok' | 'warn' | 'fail';
  message: string;
}

function layoutName(identity: string): string | undefined {
  return Object.entries(LAYOUTS).find(([, layout]) => identity.startsWith(`${describeLayout(layout)}@`))?.[0];
}

/** Examines one host up to its first failure, and writes nothing. The verdicts are those of an app's own boot. */
export class Checkup {
  private readonly pool: Pool;
  private readonly findings: Finding[] = [];
  private readonly warnings = new Warnings();
  private readonly monitor = new Monitor(this.warnings);

  constructor(
    { host, target }: RedisEntry,
    private readonly redis: RedisSettings,
    private readonly settings: Settings,
  ) {
    this.pool = new Pool(host, target, 1, settings.timeoutMs, () => undefined);
  }

  async run(): Promise<Finding[]> {
    let identity = '';
    try {
      await this.pool.connect();
      this.pass('connection', this.pool.address);
      identity = await this.checkServer();
      this.checkLifetime(await this.checkState(identity));
    } catch (error) {
      if (!(error instanceof IdGenError)) throw error;
      const name = error.code === 'STATE_MISMATCH' && layoutName(identity);
      const message = name ? `${error.message} Its layout is called "${name}".` : error.message;
      this.add(CHECK_OF[error.code] ?? 'connection', 'fail', message, { code: error.code });
    } finally {
      this.pool.close();
    }
    return this.findings;
  }

  /** Resolves to the identity that the host has stored, if any. */
  private async checkServer(): Promise<string> {
    const { namespace } = this.settings;
    const [info = '', identity = ''] = await this.tryCommands(clockKey(namespace));
    // An ACL may let in the clock's key and no other.
    if (allDeclared(this.settings).some(([, { strategy }]) => strategy.needs === 'ledger')) {
      await this.tryCommands(`${namespace}:counter:`);
    }
    const valkey = /^valkey_version:([\d.]+)/m.exec(info)?.[1];
    const version = valkey ?? /^redis_version:([\d.]+)/m.exec(info)?.[1];
    if (!version) this.warnings.warn('Unknown: scripts may not call INFO.');
    else if (version.localeCompare(OLDEST_VERSION, 'en', { numeric: true }) < 0) {
      this.warnings.warn(`Redis ${version} is older than ${OLDEST_VERSION}, the oldest that is tested.`);
    }
    this.pass('version', `${valkey ? 'Valkey' : 'Redis'} ${version}`, { version });
    return identity;
  }

  private async tryCommands(key: string): Promise<string[]> {
    const reply = (await this.pool.run(DOCTOR, [key], [])) as string[];
    const [, , reason, ...commands] = reply;
    if (reason) throw explainError(this.pool, `${commands.join(', ')}: ${reason}`, []);
    return reply;
  }

  /** Takes the look that an app takes at boot, with the writes left out. Resolves to the host's time. */
  private async checkState(identity: string): Promise<number> {
    const { host, address } = this.pool;
    const dryRunner: ScriptRunner = {
      host,
      address,
      isCluster: this.pool.isCluster,
      run: ({ source }, keys, args) => this.pool.run(script(LUA['dry-run'] + source), keys, args),
    };
    const { namespace, layout } = this.settings;
    const context = { namespace, layout, monitor: this.monitor };
    const clockScript = new ClockScript(dryRunner, systemClock, context, this.redis);
    const { nowMs } = await clockScript.probe();
    const { skewMs } = clockScript;

    if (this.redis.skipInfo)
      this.add('permissions', 'warn', 'allowRepeatsAfterFailover is set: INFO is not used.');
    else this.add('permissions', 'ok', 'Every command of the scripts is allowed');
    const stored = identity ? (layoutName(identity) ?? describeLayout(layout)) : undefined;
    const news = stored ? `${stored}, as stored` : 'None stored yet: the first app to boot sets it';
    this.add('layout', 'ok', `${news} (namespace ${namespace})`, { stored });
    this.pass('clock', `${skewMs} ms from this machine's`, { skewMs });
    return nowMs;
  }

  private checkLifetime(nowMs: number): void {
    const inspector = new Inspector(this.settings);
    const schemes = allDeclared(this.settings).flatMap(
      ([tag]) => inspector.formatOf(tag).format.scheme ?? [],
    );
    if (schemes.length === 0) return this.pass('lifetime', 'No generator depends on the time');
    for (const scheme of schemes) checkTime(scheme, nowMs, this.monitor);
    const endMs = Math.min(...schemes.map((scheme) => scheme.endMs));
    const [end, yearsLeft] = [
      new Date(endMs).toISOString(),
      Math.floor(((endMs - nowMs) / YEAR_MS) * 10) / 10,
    ];
    this.pass('lifetime', `${yearsLeft} years left, until ${end}`, { yearsLeft, end });
  }

  /** A check that did not fail. What it warned of takes the place of its message. */
  private pass(check: Check, message: string, facts?: Facts): void {
    const warning = this.warnings.take().join(' ');
    this.add(check, warning ? 'warn' : 'ok', warning || message, facts);
  }

  private add(check: Check, status: Finding['status'], message: string, facts?: Facts): void {
    const { host, address } = this.pool;
    this.findings.push({ host, address, check, status, message, ...facts });
  }
}
