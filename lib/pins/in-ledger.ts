import { createHash } from 'node:crypto';
import type { LedgerClient } from '../ledger/client.js';
import type { LedgerRow, NamedReservation } from '../ledger/ledger.js';
import { type Pin, type PinStore, SETTING, unreadablePins } from './pin.js';

const FORMAT = 3;
/** Above every setting's number. */
const ROUND = 10n ** 15n;
/** The number of the change that drops all earlier pins of its tag. */
const UNPIN = 0n;

/** The two rows that pin a setting. */
export interface Claim {
  readonly rows: readonly [setting: NamedReservation, change: NamedReservation];
  /** Whether the new `high` of the change's row shows that this claim came first. */
  hasWon(high: bigint): boolean;
}

/**
 * Pins in the names of the ledger's rows. Each tag has a row for each setting, and a row for each change of its pins:
 *
 *   ["idgen",null,"pin","invoice",{"format":3,"option":"pattern","value":"INV-{seq}",...}]   the setting's number
 *   ["idgen",null,"pin","invoice",1]                                   its last 15 digits are that of change 1
 *
 * Each app that wants to make a change reserves 10^15 above its setting's number. That leaves the row above every
 * setting's number, so later floors have no effect, and the first app's number stays in the last digits.
 */
export class LedgerPins implements PinStore {
  /** By tag, the latest change at the last reading. */
  private changes = new Map<string, number>();

  constructor(private readonly ledger: LedgerClient) {}

  async read(): Promise<Pin[]> {
    return this.parse(await this.ledger.ownRows('pin'));
  }

  /** `rows` may hold other rows of the ledger's own too. */
  parse(rows: readonly LedgerRow[]): Pin[] {
    const [settings, changes] = [new Map<string, unknown>(), [] as [string, number, bigint][]];
    for (const { name, high } of rows) {
      const [, , kind, tag, detail] = JSON.parse(name);
      if (kind !== 'pin') continue;
      if (typeof detail === 'number') changes.push([tag, detail, high % ROUND]);
      else settings.set(`${high} ${tag}`, detail);
    }
    const pins = new Map<string, Pin[]>();
    this.changes = new Map();
    for (const [tag, change, number] of changes.sort((a, b) => a[1] - b[1])) {
      this.changes.set(tag, change);
      if (number === UNPIN) pins.delete(tag);
      else pins.set(tag, [...(pins.get(tag) ?? []), toPin(tag, settings.get(`${number} ${tag}`))]);
    }
    return [...pins.values()].flat();
  }

  claim(pin: Pin): Claim {
    const name = this.ledger.row('pin', pin.tag, { format: FORMAT, ...SETTING.parse(pin) });
    const number = 1n + BigInt(createHash('sha256').update(name).digest().readUIntBE(0, 6));
    return {
      rows: [{ name, floor: number, size: 0n }, this.nextChange(pin.tag, number)],
      hasWon: (high) => high % ROUND === number,
    };
  }

  /** The setting comes first, so that whoever reads the change finds it. */
  async add(pin: Pin): Promise<void> {
    for (const row of this.claim(pin).rows) await this.ledger.reserve(row.name, row);
  }

  async drop(tags: readonly string[]): Promise<void> {
    for (const tag of tags) {
      for (let high = 1n; high % ROUND !== UNPIN;) {
        await this.read();
        const change = this.nextChange(tag, UNPIN);
        high = await this.ledger.reserve(change.name, change);
      }
    }
  }

  private nextChange(tag: string, number: bigint): NamedReservation {
    return {
      name: this.ledger.row('pin', tag, (this.changes.get(tag) ?? 0) + 1),
      floor: number,
      size: ROUND,
    };
  }
}

function toPin(tag: string, stored: unknown): Pin {
  const setting = Object(stored).format === FORMAT ? SETTING.safeParse(stored).data : undefined;
  if (!setting) throw unreadablePins(JSON.stringify(stored ?? tag));
  return { ...setting, tag, sinceMs: 0 };
}
