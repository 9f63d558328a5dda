import type { Log } from '../batching/monitor.js';
import { IdGenError, quote } from '../errors.js';
import type { LedgerIdentity } from '../ledger/identity.js';
import type { Fields } from '../store/counters.js';

const ledgerField = (tag: string): string => `pin:ledger:${tag}`;
const placeField = (name: string): string => `pin:place:${name}`;
/** Set by apps with `ledger: 'redis'`. */
const countedField = (tag: string): string => `pin:counted:${tag}`;

/** Has Redis remember which ledger each tag counts in. Two ledgers for one tag would each give the same numbers. */
export class LedgerBinding {
  /** `identity` is left out for `ledger: 'redis'`. */
  constructor(
    private readonly fields: Fields,
    private readonly identity: LedgerIdentity | undefined,
    private readonly log: Log,
  ) {}

  /** Refuses a tag that counts in another ledger, and writes nothing. Gives the names of ledgers that this one replaces. */
  async check(tag: string): Promise<string[]> {
    const { fields, identity } = this;
    const replaced: string[] = [];
    for (const name of new Set(await fields.ask(ledgerField(tag)))) {
      if (!name || (await identity?.has(name))) continue;
      const place = await identity?.place();
      if (!place || !(await fields.ask(placeField(name))).includes(place)) throw this.refusal(tag, name);
      replaced.push(name);
    }
    return replaced;
  }

  /**
   * Resolves to whether the tag has counted under `ledger: 'redis'`, or to `undefined` if no host says.
   * Each kind of app writes its own field before it reads the other's, so of two that boot together, one sees the other.
   */
  async bind(tag: string): Promise<boolean | undefined> {
    const { fields, identity } = this;
    if (!identity) {
      await fields.require(countedField(tag), () => '1');
      await this.check(tag);
      return true;
    }
    const [own, place] = await Promise.all([identity.open(), identity.place()]);
    for (let replaced: string[] = []; ;) {
      const names = await fields.ask(ledgerField(tag), (stored) =>
        stored && !replaced.includes(stored) ? stored : own,
      );
      if (replaced.length > 0) this.reportReplacement(tag);
      replaced = await this.check(tag);
      if (replaced.length > 0) continue;
      await Promise.all([...new Set(names)].map((name) => fields.ask(placeField(name), () => place)));
      const counted = await fields.ask(countedField(tag));
      return counted.length > 0 ? counted.includes('1') : undefined;
    }
  }

  /** The names of the ledgers that Redis has for the tag. */
  async namesOf(tag: string): Promise<string[]> {
    return [...new Set(await this.fields.ask(ledgerField(tag)))].filter(Boolean);
  }

  async drop(tag: string): Promise<void> {
    await this.fields.ask(ledgerField(tag), () => '');
  }

  private reportReplacement(tag: string): void {
    this.log.warn(
      `The ledger of ${quote(tag)} was made anew, or replaced by a copy of another. Its counters go on above the ` +
        'numbers that Redis remembers, and gapless ones from what the new ledger holds.',
    );
  }

  private refusal(tag: string, name: string): IdGenError {
    const advice = this.identity
      ? 'If apps with a database each share this Redis, as test workers may, give each its own keyPrefix in the option ' +
        "redis. If this app's ledger replaces that one, copy the old table into it. If the old numbers do not matter, " +
        `as in development, run: idgen unpin ${quote(tag)}`
      : "With ledger: 'redis', its numbers would be issued again. Give this app the same ledger, or declare a tag of its own.";
    const message = `The tag ${quote(tag)} counts in another ledger, named ${quote(name)}. ${advice}`;
    return new IdGenError('STATE_MISMATCH', message, { tag });
  }
}
