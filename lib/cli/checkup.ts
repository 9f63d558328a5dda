import { IdGenError } from '../errors.js';
import { systemClock } from '../batching/clock.js';
import type { Settings } from '../core/settings.js';
import { describeLayout, LAYOUTS } from '../id/layout.js';
import { clockKey, ClockScript } from '../store/redis/clock-script.js';
import { explainError } from '../store/redis/failures.js';
import { LUA } from '../store/redis/lua.generated.js';
import { Pool } from '../store/redis/pool.js';
import { dryRunner, type ScriptHost } from '../store/redis/runner.js';
import type { RedisEntry, RedisSettings } from '../store/redis/target.js';
import { unfitnessOf } from '../store/set-up.js';
import { Findings } from './findings.js';

/** Under a hash that no script has, so that EVAL is tried as well as EVALSHA. */
const DOCTOR = { source: LUA.doctor, sha: '0'.repeat(40) };
const OLDEST_VERSION = '6.2';
const ENGINES = ['Valkey', 'Kvrocks', 'Dragonfly', 'Garnet', 'Redis'];

function layoutName(identity: string): string | undefined {
  return Object.entries(LAYOUTS).find(([, layout]) => identity.startsWith(`${describeLayout(layout)}@`))?.[0];
}

/** Examines one Redis up to its first failure, and writes nothing. The verdicts are those of an app's own boot. */
export class Checkup {
  readonly pool: Pool;
  readonly findings: Findings;
  /** The host's time, if it may serve. */
  nowMs: number | undefined = undefined;
  /** Why the ledger will serve in its place. */
  unfitness: string | undefined = undefined;

  constructor(
    { host, target }: RedisEntry,
    private readonly redis: RedisSettings,
    private readonly settings: Settings,
  ) {
    this.pool = new Pool(host, target, 1, settings.timeoutMs, () => undefined);
    this.findings = new Findings({ of: 'redis', host, address: this.pool.address });
  }

  /** The host for other checks, with their writes left out. */
  dryHost(): ScriptHost {
    return {
      ...dryRunner(this.pool),
      lastError: undefined,
      skipInfo: this.redis.skipInfo || this.unfitness !== undefined,
    };
  }

  run(): Promise<void> {
    return this.findings.attempt(async () => {
      await this.pool.connect();
      this.findings.pass('connection', this.pool.address);
      const identity = await this.checkServer();
      await this.checkState(identity).catch((error: unknown) => this.weigh(error, identity));
    });
  }

  /** Resolves to the identity that the host has stored, if any. */
  private async checkServer(): Promise<string> {
    const { namespace, counts } = this.settings;
    const { warnings } = this.findings;
    const [info = '', identity = ''] = await this.tryCommands(clockKey(namespace));
    // An ACL may let in the clock's key and no other.
    if (counts) await this.tryCommands(`${namespace}:counter:`);
    const versionOf = (engine: string): string | undefined =>
      new RegExp(`^${engine}_version:\\D*([\\d.]+)`, 'im').exec(info)?.[1];
    const engine = ENGINES.find(versionOf);
    const version = engine && versionOf(engine);
    if (!version) warnings.warn('Unknown: scripts may not call INFO.');
    else if (engine === 'Redis' && version.localeCompare(OLDEST_VERSION, 'en', { numeric: true }) < 0) {
      warnings.warn(`Redis ${version} is older than ${OLDEST_VERSION}, the oldest that is tested.`);
    }
    this.findings.pass('version', `${engine} ${version}`, { version });
    return identity;
  }

  private async tryCommands(key: string): Promise<string[]> {
    const reply = (await this.pool.run(DOCTOR, [key], [])).map(String);
    const [, , reason, ...commands] = reply;
    // Whether going without TIME alone is a fault depends on the ledger, so clock.lua is left to say.
    if (!reason || commands.join() === 'TIME') return reply;
    throw explainError(this.pool, `${commands.join(', ')}: ${reason}`, []);
  }

  /** Takes the look that an app takes at boot. */
  private async checkState(identity: string): Promise<void> {
    const { findings } = this;
    const { namespace, layout } = this.settings;
    const context = { namespace, layout, monitor: findings.monitor };
    const clockScript = new ClockScript(dryRunner(this.pool), systemClock, context, this.redis);
    this.nowMs = (await clockScript.probe()).nowMs;
    const { skewMs } = clockScript;

    if (this.redis.skipInfo)
      findings.add('permissions', 'warn', 'allowRepeatsAfterFailover is set: INFO is not used.');
    else findings.add('permissions', 'ok', 'Every command of the scripts is allowed');
    const stored = identity ? (layoutName(identity) ?? describeLayout(layout)) : undefined;
    const news = stored ? `${stored}, as stored` : 'None stored yet: the first app to boot sets it';
    findings.add('layout', 'ok', `${news} (namespace ${namespace})`, { stored });
    findings.pass('clock', `${skewMs} ms from this machine's`, { skewMs });
  }

  private weigh(error: unknown, identity: string): void {
    this.unfitness = this.settings.ledger && unfitnessOf(error);
    if (this.unfitness)
      return this.findings.add('permissions', 'warn', `${this.unfitness}, so the ledger serves.`);
    const name = layoutName(identity);
    if (!name || !(error instanceof IdGenError) || error.code !== 'STATE_MISMATCH') throw error;
    throw new IdGenError(error.code, `${error.message} Its layout is called "${name}".`);
  }
}
