import { IdGenError, quote } from '../../errors.js';
import type { LedgerIdentity } from '../../ledger/identity.js';
import type { CounterStore } from '../../store/counters.js';

/** Set by an app whose `default` counts in a ledger, for the tags that it has yet to use. */
const ANY_TAG = 'ledger';

/** Has Redis remember which ledger each tag counts in. Two ledgers for one tag would each give the same numbers. */
export class LedgerBinding {
  /** `identity` is left out for `ledger: 'redis'`. */
  constructor(
    private readonly store: CounterStore,
    private readonly identity: LedgerIdentity | undefined,
  ) {}

  /** Refuses a tag that counts in another ledger. It writes nothing to Redis. */
  async check(tag: string, isDeclared: boolean): Promise<void> {
    const pins = !this.identity && !isDeclared ? [pinOf(tag), ANY_TAG] : [pinOf(tag)];
    for (const name of (await Promise.all(pins.map((pin) => this.store.pin(pin)))).flat()) {
      if (name) await this.accept(tag, name);
    }
  }

  /** With no tag, it binds those that `default` serves, but only against `ledger: 'redis'`. */
  async bind(tag: string | undefined): Promise<void> {
    const own = await this.identity?.open();
    if (own === undefined) return;
    const names = await this.store.pin(tag === undefined ? ANY_TAG : pinOf(tag), (stored) => stored || own);
    if (tag !== undefined) for (const name of names) await this.accept(tag, name);
  }

  /** Throws unless `name`, which Redis has for the tag, is a name of this app's ledger. */
  async accept(tag: string, name: string): Promise<void> {
    if (await this.identity?.has(name)) return;
    const advice = this.identity
      ? "If two services share this Redis, give each its own tag or namespace. If this app's ledger replaces that one, " +
        `copy the old table into it; or where that is lost, add the row ${this.identity.rowOf(name)} with high 1.`
      : "With ledger: 'redis', its numbers would be issued again. Give this app the same ledger, or declare a tag of its own.";
    const message = `The tag ${quote(tag)} counts in another ledger, named ${quote(name)}. ${advice}`;
    throw new IdGenError('STATE_MISMATCH', message, { tag });
  }
}

function pinOf(tag: string): string {
  return `ledger:${tag}`;
}
