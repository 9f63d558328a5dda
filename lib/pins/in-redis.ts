import { z } from 'zod';
import type { Fields } from '../redis/servers.js';
import { mergePins, type Pin, type PinStore, type Reading, SETTING, unreadablePins } from './pin.js';

const FIELD = 'pin:settings';
const STORED = z.object({
  format: z.literal(1),
  pins: z.array(SETTING.extend({ tag: z.string(), sinceMs: z.number() })),
});

export function parsePins(text: string): Pin[] {
  try {
    return text ? STORED.parse(JSON.parse(text)).pins : [];
  } catch {
    throw unreadablePins(text);
  }
}

function printPins(pins: readonly Pin[]): string {
  return pins.length > 0 ? JSON.stringify({ format: 1, pins }) : '';
}

/** Pins as one JSON text in a field of the clock key, for an app with no database. */
export class RedisPins implements PinStore {
  /** Unless `isOptional`, it fails while no server answers. */
  constructor(
    private readonly fields: Fields,
    private readonly isOptional = false,
  ) {}

  async read(): Promise<Reading> {
    const texts = await this.ask(FIELD);
    const add = async (pin: Pin): Promise<void> => {
      const countOf = (text: string): number => parsePins(text).filter(({ tag }) => tag === pin.tag).length;
      const known = Math.max(0, ...texts.map(countOf));
      await this.ask(FIELD, (stored) =>
        countOf(stored) > known ? stored : printPins(mergePins(parsePins(stored), [pin])),
      );
    };
    return { pins: mergePins(...texts.map(parsePins)), add };
  }

  /** Puts back pins that a host has lost, whatever has been pinned since. */
  async restore(pins: readonly Pin[]): Promise<void> {
    await this.ask(FIELD, (stored) => printPins(mergePins(parsePins(stored), pins)));
  }

  private ask(name: string, update?: (stored: string) => string): Promise<string[]> {
    return this.isOptional ? this.fields.ask(name, update) : this.fields.require(name, update);
  }

  async drop(tags: readonly string[]): Promise<void> {
    await this.ask(FIELD, (stored) => printPins(parsePins(stored).filter(({ tag }) => !tags.includes(tag))));
  }
}
