import { createHash } from 'node:crypto';
import { IdGenError } from '../errors.js';
import { describeLayout, lastHostOf, type Layout } from '../id/layout.js';
import type { LedgerClient } from '../ledger/client.js';
import type { Clock } from '../plumbing/clock.js';
import { hostError } from '../redis/failures.js';
import { clockKey, type ScriptRunner } from '../redis/scripts.js';
import { fieldOn } from '../redis/servers.js';
import { placeField } from './ledger-binding.js';

const SETTLE_MS = 250;

/**
 * This app's claim to the last host number, for its ledger or for one of its Redis hosts. The claim is kept in every
 * Redis and in the ledger, so that an app which shares any of them and gives the number to another is refused.
 * In the ledger, the row `layout` is its own claim, and the row `redis` that of a Redis.
 */
export class LastHostClaim {
  constructor(
    private readonly holder: 'redis' | 'ledger',
    private readonly ledger: LedgerClient | undefined,
    private readonly namespace: string,
    private readonly layout: Layout,
    private readonly clock: Clock,
  ) {}

  /** Writes nothing. */
  async checkLedger(read: 'recall' | 'read' = 'recall'): Promise<void> {
    const { ledger } = this;
    if (!ledger) return;
    const rowOf = (name: string): string => ledger.row('host', name);
    const [layout, redis] = await Promise.all([ledger[read](rowOf('layout')), ledger[read](rowOf('redis'))]);
    const refuse = (problem: string): IdGenError => new IdGenError('STATE_MISMATCH', `The ledger ${problem}`);
    if (this.holder === 'redis') {
      if (layout) throw refuse(this.conflict('itself', `delete its row ${rowOf('layout')}`));
    } else if (redis) {
      throw refuse(this.conflict('a Redis', `delete its row ${rowOf('redis')}`));
    } else if (layout && layout !== this.layoutHash()) {
      throw refuse(
        'has served this namespace in another layout. Use that layout, or another namespace. If only reservedShards ' +
          `differs, keep the ledger from serving for three minutes, and delete its rows ${rowOf('layout')} ` +
          `and ${rowOf('ticket')}.`,
      );
    }
  }

  /** Resolves to a random number that all apps of this ledger share, if the ledger is the holder. */
  async claimInLedger(): Promise<number> {
    const { ledger, holder } = this;
    if (!ledger) return 0;
    const row = ledger.row('host', holder === 'redis' ? 'redis' : 'layout');
    if (holder === 'ledger') await ledger.identity.open();
    if (await ledger.recall(row)) return Number(await ledger.recall(ledger.row('name')));
    // Apps that boot together on a new ledger each give it a name. They wait until the highest has won.
    if (holder === 'ledger') await this.clock.sleep(SETTLE_MS);
    await ledger.raise(row, holder === 'redis' ? 1n : this.layoutHash());
    // Of two apps that write at once, at least one now sees the other's claim.
    await this.checkLedger('read');
    return Number(await ledger.read(ledger.row('name')));
  }

  /** With a dry runner, it only checks. A new ledger in the place of the holder takes over from it. */
  async claimInRedis(runner: ScriptRunner): Promise<void> {
    const { namespace } = this;
    const identity = this.holder === 'ledger' ? this.ledger?.identity : undefined;
    const own = identity ? `ledger ${identity.name}` : 'redis';
    const place = (await identity?.place()) ?? '';
    if (place)
      await fieldOn(runner, namespace, placeField(identity?.name ?? ''), (stored) => stored || place);
    // `idgen sql` claims the number only to keep Redis from it. The ledger uses other slots.
    const isFree = (stored: string): boolean => !stored || (stored === 'sql' && identity !== undefined);
    const stored = await fieldOn(runner, namespace, 'lastHost', (stored) => (isFree(stored) ? own : stored));
    const [holder, name = ''] = stored.split(' ');
    if (stored === own || (holder === 'ledger' && (await identity?.has(name)))) return;
    if (holder === 'ledger' && place && (await fieldOn(runner, namespace, placeField(name))) === place) {
      await fieldOn(runner, namespace, 'lastHost', (now) => (now === stored ? own : now));
      return;
    }
    const other =
      holder === 'redis'
        ? 'a Redis'
        : holder === 'sql'
          ? 'idgen_next()'
          : identity
            ? 'another ledger'
            : 'a ledger';
    throw hostError(
      runner,
      'STATE_MISMATCH',
      this.conflict(other, `run HDEL ${clockKey(namespace)} lastHost`),
    );
  }

  private conflict(other: string, remedy: string): string {
    return (
      `remembers that host number ${lastHostOf(this.layout)} belongs to ${other}, and this app gives it to its ` +
      `${this.holder === 'redis' ? 'Redis' : 'ledger'}. IDs could repeat. Keep the last number for one ledger, or use ` +
      `another namespace. If the earlier holder has served no app for three minutes, ${remedy}.`
    );
  }

  private layoutHash(): bigint {
    return BigInt(createHash('sha256').update(describeLayout(this.layout)).digest().readUIntBE(0, 6));
  }
}
