import type { Clock } from '../plumbing/clock.js';
import type { Log } from '../plumbing/monitor.js';
import { IdGenError, quote } from '../errors.js';
import type { LedgerIdentity } from '../ledger/identity.js';
import { DEFAULT_TAG } from '../options/names.js';
import { unlessRedisFailed } from '../redis/failures.js';
import type { Fields } from '../redis/servers.js';

const ledgerField = (tag: string): string => `pin:ledger:${tag}`;
/** Set by an app whose `default` counts in a database. It keeps `ledger: 'redis'` from the tags that it has yet to use. */
const DEFAULT_FIELD = 'pin:ledger';
export const placeField = (name: string): string => `pin:place:${name}`;
const fieldsOf = (tag: string): string[] =>
  tag === DEFAULT_TAG ? [ledgerField(tag), DEFAULT_FIELD] : [ledgerField(tag)];
/** Set while a copy of the ledger takes the tag over. */
const movingField = (tag: string): string => `pin:moving:${tag}`;
/** Set by apps with `ledger: 'redis'`. */
const countedField = (tag: string): string => `pin:counted:${tag}`;

/** A counter issues only if its tag's binding was verified at most this long before its try began. */
export const VERIFY_MS = 500;
/** A try that takes longer reads its mark, and verifies the binding, once more. */
export const SLOW_TRY_MS = 1000;
/** A mark that a silent connection has swallowed is sent again within this time, under the default `timeoutMs`. */
const RESEND_MS = 2500;
/** By then, the apps of the old ledger have noticed a move, and their last marks have arrived. */
const MOVE_MS = VERIFY_MS + SLOW_TRY_MS + RESEND_MS;

/**
 * How this app's ledger stands to the one that Redis names: it is the `same`; it is a `copy` of it in another place,
 * or a replica of it; or it is a `new` one in its place. Any other is refused.
 */
type Relation = 'same' | 'copy' | 'new';
/** By the name that each server has for a tag, which is `''` where it has none. */
type Relations = Map<string, Relation | undefined>;

/**
 * Has Redis remember which ledger each tag counts in. Two ledgers for one tag would each give the same numbers.
 * Each step of a check or a binding needs an answer, so one that Redis leaves halfway counts as not made.
 */
export class LedgerBinding {
  /**
   * `identity` is left out for `ledger: 'redis'`. `onlyChecks` is for a command that issues nothing: on a restored
   * backup, it must not take the tag from the ledger in use.
   */
  constructor(
    private readonly fields: Fields,
    private readonly identity: LedgerIdentity | undefined,
    readonly onlyChecks: boolean,
    private readonly clock: Clock,
    private readonly log: Log,
  ) {}

  /** Refuses a tag that Redis has for another ledger, and writes nothing. */
  async check(tag: string): Promise<void> {
    await this.relationsOf(tag).catch(unlessRedisFailed);
  }

  /** The same for the tags of the option `default`. */
  async checkDefault(tag: string): Promise<void> {
    if (!this.identity) await this.leaveToDefault(tag).catch(unlessRedisFailed);
  }

  /**
   * Refuses a tag whose ledger has moved away. Resolves to false if the tag must be bound again: no server has its
   * binding, or a copy has bound it under a name that both have. It fails if no server answers, and waits for none.
   */
  async verify(tag: string): Promise<boolean> {
    const names = (await this.fields.glance(ledgerField(tag))).filter(Boolean);
    for (const name of names) {
      if (await this.identity?.hasAdded(name)) continue;
      if ((await this.relationTo(name, tag, 'glance')) === 'copy') return false;
    }
    return names.length > 0;
  }

  /**
   * Resolves to whether the tag has counted under `ledger: 'redis'`. An app with a database gets `undefined` if Redis is away.
   * Each kind of app writes its own field before it reads the other's, so of two that boot together, one sees the other.
   */
  async bind(tag: string, isDeclared: boolean): Promise<boolean | undefined> {
    const { fields, identity } = this;
    if (identity) {
      await identity.open();
      return this.bindToDatabase(tag, identity).catch(unlessRedisFailed);
    }
    if (!isDeclared) await this.leaveToDefault(tag);
    await fields.require(countedField(tag), () => '1');
    await this.relationsOf(tag);
    return true;
  }

  /** For an app whose `default` counts. Two services may each have one, if both count in a database. */
  async bindDefault(): Promise<void> {
    const { identity } = this;
    if (identity) await this.fields.ask(DEFAULT_FIELD, (stored) => stored || identity.name);
  }

  /** The names of the ledgers that Redis has for the tag. */
  async namesOf(tag: string): Promise<string[]> {
    const names = await Promise.all(fieldsOf(tag).map((field) => this.fields.ask(field)));
    return [...new Set(names.flat())].filter(Boolean);
  }

  async drop(tag: string): Promise<void> {
    for (const field of fieldsOf(tag)) await this.fields.ask(field, () => '');
  }

  /** Refuses `ledger: 'redis'` a tag that is not declared, where another app's `default` counts in a database. */
  private async leaveToDefault(tag: string): Promise<void> {
    const name = (await this.fields.require(DEFAULT_FIELD)).find(Boolean);
    if (name) throw this.refusal(tag, name);
  }

  private async bindToDatabase(tag: string, identity: LedgerIdentity): Promise<boolean> {
    const { fields } = this;
    // Another app can end the flag of a move early, if this one pauses before it claims. So a mover waits in any case.
    let isMover = false;
    for (let isDone = false; !isDone;) {
      const relations = await this.relationsOf(tag);
      isMover ||= [...relations.values()].includes('copy');
      isDone = this.onlyChecks || (await this.claim(tag, identity, relations));
    }
    const [counted, moving] = await Promise.all([
      fields.require(countedField(tag)),
      fields.require(movingField(tag)),
    ]);
    if (!this.onlyChecks && (isMover || moving.some(Boolean))) {
      await this.clock.sleep(MOVE_MS);
      await fields.require(movingField(tag), (stored) => (moving.includes(stored) ? '' : stored));
    }
    return counted.includes('1');
  }

  /** Resolves to false if another app was quicker. */
  private async claim(tag: string, identity: LedgerIdentity, relations: Relations): Promise<boolean> {
    const { fields } = this;
    const place = await identity.place();
    const notePlace = (name: string): Promise<unknown> =>
      fields.require(placeField(name), (stored) => stored || place);
    const kinds = new Set(relations.values());
    for (const [name, relation] of relations) if (relation === 'same') await notePlace(name);
    if ([...kinds].every((kind) => kind === 'same')) return true;

    // A copy gives itself a name that the original lacks. So the apps that still use the original are refused, and
    // those that have followed a failover are not.
    const isCopy = kinds.has('copy') || (await this.relationTo(identity.name, tag)) === 'copy';
    const own = isCopy ? await identity.addName() : identity.name;
    await notePlace(own);
    if (kinds.has('copy')) await fields.require(movingField(tag), () => own);
    const isStale = (name: string): boolean =>
      !name || (relations.has(name) && relations.get(name) !== 'same');
    const names = await fields.require(ledgerField(tag), (stored) => (isStale(stored) ? own : stored));
    if (kinds.has('new')) {
      this.log.warn(
        `The ledger of ${quote(tag)} was made anew, or replaced by a copy of another. Its counters go on above the ` +
          'numbers that Redis remembers, and gapless ones from what the new ledger holds.',
      );
    }
    return names.every((name) => name === own || relations.get(name) === 'same');
  }

  /** Throws for another ledger. */
  private async relationsOf(tag: string): Promise<Relations> {
    const relations: Relations = new Map();
    for (const name of await this.fields.require(ledgerField(tag))) {
      relations.set(name, name ? await this.relationTo(name, tag) : undefined);
    }
    return relations;
  }

  private async relationTo(
    name: string,
    tag: string,
    read: 'require' | 'glance' = 'require',
  ): Promise<Relation> {
    const { identity, fields } = this;
    if (!identity) throw this.refusal(tag, name);
    const [isOwn, place, places] = await Promise.all([
      identity.has(name),
      identity.place(),
      fields[read](placeField(name)),
    ]);
    if (isOwn) return place && places.some((other) => other && other !== place) ? 'copy' : 'same';
    if (place && places.includes(place)) return 'new';
    throw this.refusal(tag, name);
  }

  private refusal(tag: string, name: string): IdGenError {
    const advice = this.identity
      ? 'If apps with a database each share this Redis, as test workers may, give each its own keyPrefix in the option ' +
        'redis. If the ledger has moved, give this app its new address. To move it here, copy its table. If the old numbers do not matter, ' +
        `as in development, run: idgen unpin ${quote(tag)}`
      : "With ledger: 'redis', its numbers would be issued again. Give this app the same ledger, or declare a tag of its own.";
    const message = `The tag ${quote(tag)} counts in another ledger, named ${quote(name)}. ${advice}`;
    return new IdGenError('STATE_MISMATCH', message, { tag, otherLedger: name });
  }
}
