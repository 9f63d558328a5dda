import { createHash } from 'node:crypto';
import { systemClock } from '../batching/clock.js';
import { IdGenError } from '../errors.js';
import { describeLayout, lastHostOf, type Layout } from '../id/layout.js';
import type { LedgerClient } from '../ledger/client.js';
import type { LedgerIdentity } from '../ledger/identity.js';
import { Rows } from './ledger/rows.js';
import { clockKey } from './redis/clock-script.js';
import { hostError } from './redis/failures.js';
import { LUA } from './redis/lua.generated.js';
import { script } from './redis/pool.js';
import type { ScriptRunner } from './redis/runner.js';
import type { RedisSettings } from './redis/target.js';
import type { SetUp } from './set-up.js';

const CLAIM = script(LUA.claim);
const SETTLE_MS = 250;

type Holder = 'redis' | 'ledger';

/** Who has the last host number in this app, if anyone. */
export function lastHostHolder(setUp: SetUp, redis: RedisSettings, layout: Layout): Holder | undefined {
  if (setUp.ledgerIsHost) return 'ledger';
  return redis.entries.some(({ host }) => host === lastHostOf(layout)) ? 'redis' : undefined;
}

/**
 * This app's claim to the last host number, for its ledger or for one of its Redis hosts. The claim is kept in every
 * Redis and in the ledger, so that an app which shares any of them and gives the number to another is refused.
 */
export class LastHostClaim {
  private readonly layout: Layout;
  private readonly key: string;
  private readonly ledger: { rows: Rows; identity: LedgerIdentity } | undefined;

  constructor(
    private readonly holder: Holder,
    ledger: LedgerClient | undefined,
    context: { namespace: string; layout: Layout },
  ) {
    this.layout = context.layout;
    this.key = clockKey(context.namespace);
    this.ledger = ledger && { rows: new Rows(ledger), identity: ledger.identity };
  }

  /**
   * A random number that all apps of this ledger share, for their shard. Apps that boot together on a new ledger each
   * give it a name, so they wait until the highest has won. Only the order within a millisecond depends on that.
   */
  async seed(rows: Rows): Promise<number> {
    await this.ledger?.identity.open();
    if (!(await rows.read('layout'))) await systemClock.sleep(SETTLE_MS);
    return Number(await rows.client.read(rows.client.row('name'), rows.deadline()));
  }

  /** Writes nothing. The row `layout` is the ledger's own claim, and the row `redis` that of a Redis. */
  async checkLedger(): Promise<void> {
    if (!this.ledger) return;
    const { rows } = this.ledger;
    const [layout, redis] = await Promise.all([rows.read('layout'), rows.read('redis')]);
    const refuse = (problem: string): IdGenError => new IdGenError('STATE_MISMATCH', `The ledger ${problem}`);
    if (this.holder === 'redis') {
      if (layout) throw refuse(this.conflict('itself', `delete its row ${rows.nameOf('layout')}`));
    } else if (redis) {
      throw refuse(this.conflict('a Redis', `delete its row ${rows.nameOf('redis')}`));
    } else if (layout && layout !== this.layoutHash()) {
      throw refuse(
        'has served this namespace in another layout. Use that layout, or another namespace. If only reservedShards ' +
          `differs, keep the ledger from serving for three minutes, and delete its rows ${rows.nameOf('layout')} ` +
          `and ${rows.nameOf('ticket')}.`,
      );
    }
  }

  /** Of two apps that write at once, at least one then sees the other's claim. */
  async writeToLedger(): Promise<void> {
    if (this.holder === 'redis') await this.ledger?.rows.raise('redis', 1);
    else await this.ledger?.rows.raise('layout', this.layoutHash());
    await this.checkLedger();
  }

  async checkRedis(runner: ScriptRunner): Promise<void> {
    const { ledger } = this;
    // A dry run can come before the ledger has a name.
    const own = this.holder === 'redis' ? 'redis' : `ledger ${ledger?.identity.name ?? ''}`;
    const stored = String((await runner.run(CLAIM, [this.key], [own]))[0]);
    if (stored === own) return;
    const [holder, name = ''] = stored.split(' ');
    if (holder === this.holder && (await ledger?.identity.has(name))) return;
    const other = holder === 'redis' ? 'a Redis' : holder === this.holder ? 'another ledger' : 'a ledger';
    throw hostError(runner, 'STATE_MISMATCH', this.conflict(other, `run HDEL ${this.key} lastHost`));
  }

  private conflict(other: string, remedy: string): string {
    return (
      `remembers that host number ${lastHostOf(this.layout)} belongs to ${other}, and this app gives it to its ` +
      `${this.holder === 'redis' ? 'Redis' : 'ledger'}. IDs could repeat. Keep the last number for one ledger, or use ` +
      `another namespace. If the earlier holder has served no app for three minutes, ${remedy}.`
    );
  }

  private layoutHash(): number {
    return createHash('sha256').update(describeLayout(this.layout)).digest().readUIntBE(0, 6);
  }
}
