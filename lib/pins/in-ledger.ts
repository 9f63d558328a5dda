import { createHash } from 'node:crypto';
import type { LedgerClient } from '../ledger/client.js';
import { prefixOf } from '../ledger/counter-row.js';
import type { LedgerRow, NamedReservation } from '../ledger/ledger.js';
import { type Claim, type Pin, type PinStore, type Reading, SETTING, unreadablePins } from './pin.js';

const FORMAT = 3;
/** Above every setting's number. */
const ROUND = 10n ** 15n;
/** The number of the change that drops all earlier pins of its tag. */
const UNPIN = 0n;

interface LedgerReading extends Reading {
  /** Whether a change is missing before a later one, as in a snapshot from before that change. */
  readonly hasHole: boolean;
  /** The row of a tag's next change, with the number of its setting. */
  changeOf(tag: string, number: bigint, earlier?: number): NamedReservation;
  /** `earlier` is how many other changes of the tag come before it. */
  claim(pin: Pin, earlier?: number): Claim;
}

/**
 * Pins in the names of the ledger's rows. Each tag has a row for each setting, and a row for each change of its pins:
 *
 *   ["idgen",null,"pin","invoice",{"format":3,"option":"pattern","value":"INV-{seq}",...}]   the setting's number
 *   ["idgen",null,"pin","invoice",1]                                   its last 15 digits are that of change 1
 *
 * Each app that wants to make a change reserves 10^15 above its setting's number. That leaves the row above every
 * setting's number, so later floors have no effect, and the first app's number stays in the last digits.
 *
 * A scope's pins have `["invoice","acme"]` in place of `null`, and an empty tag.
 */
export class LedgerPins implements PinStore {
  /** What the names of its rows start with. */
  readonly prefix: string;

  constructor(
    private readonly ledger: LedgerClient,
    private readonly owner: readonly [tag: string, scope: string] | null = null,
  ) {
    this.prefix = prefixOf(ledger.namespace, owner, 'pin');
  }

  /** Says that calls of the tag have given a `series`. */
  seriesRow(tag: string): NamedReservation {
    return { name: this.rowOf(tag, 'series'), floor: 1n, size: 0n };
  }

  async read(): Promise<LedgerReading> {
    return this.parse(await this.ledger.listAll(this.prefix));
  }

  /** `rows` may hold other rows of the ledger's own too. */
  parse(rows: readonly LedgerRow[]): LedgerReading {
    const [settings, changes] = [new Map<string, unknown>(), [] as [string, number, bigint][]];
    const withSeries = new Set<string>();
    for (const { name, high } of rows) {
      const [, , kind, tag, detail] = JSON.parse(name);
      if (kind !== 'pin') continue;
      if (typeof detail === 'number') changes.push([tag, detail, high % ROUND]);
      else if (detail === 'series') withSeries.add(tag);
      else settings.set(`${high} ${tag}`, detail);
    }
    const pins = new Map<string, Pin[]>();
    const latest = new Map<string, number>();
    for (const [tag, change, number] of changes.sort((a, b) => a[1] - b[1])) {
      latest.set(tag, change);
      if (number === UNPIN) pins.delete(tag);
      else pins.set(tag, [...(pins.get(tag) ?? []), toPin(tag, settings.get(`${number} ${tag}`))]);
    }
    const changeOf = (tag: string, number: bigint, earlier = 0): NamedReservation => ({
      name: this.rowOf(tag, (latest.get(tag) ?? 0) + earlier + 1),
      floor: number,
      size: ROUND,
    });
    const claim = (pin: Pin, earlier = 0): Claim =>
      this.claim(pin, (tag, number) => changeOf(tag, number, earlier));
    const add = async (pin: Pin): Promise<void> => void (await this.write(claim(pin)));
    const hasHole = [...latest.values()].reduce((sum, last) => sum + last, 0) > changes.length;
    return { pins: [...pins.values()].flat(), add, claim, changeOf, withSeries, hasHole };
  }

  /**
   * Gives the new `high` of the change's row. The setting comes first, so that whoever reads the change finds it. It is
   * written once more, in case a failover between the two has lost it: the pins could then never be read again.
   */
  async write({ rows, change }: Claim): Promise<bigint> {
    let high = 0n;
    for (const row of [...rows, ...rows.slice(0, 1)]) {
      const reached = await this.ledger.reserve(row.name, row);
      if (row.name === change) high = reached;
    }
    return high;
  }

  private rowOf(tag: string, detail: unknown): string {
    return JSON.stringify([this.ledger.namespace, this.owner, 'pin', tag, detail]);
  }

  private claim(pin: Pin, changeOf: LedgerReading['changeOf']): Claim {
    const name = this.rowOf(pin.tag, { format: FORMAT, ...SETTING.parse(pin) });
    const number = 1n + BigInt(createHash('sha256').update(name).digest().readUIntBE(0, 6));
    const change = changeOf(pin.tag, number);
    return {
      rows: [{ name, floor: number, size: 0n }, change],
      change: change.name,
      hasWon: (high) => high % ROUND === number,
    };
  }

  async drop(tags: readonly string[]): Promise<void> {
    for (const tag of tags) {
      for (let high = 1n; high % ROUND !== UNPIN;) {
        const change = (await this.read()).changeOf(tag, UNPIN);
        high = await this.ledger.reserve(change.name, change);
      }
    }
  }
}

function toPin(tag: string, stored: unknown): Pin {
  const setting = Object(stored).format === FORMAT ? SETTING.safeParse(stored).data : undefined;
  if (!setting) throw unreadablePins(JSON.stringify(stored ?? tag));
  return { ...setting, tag, sinceMs: 0 };
}
