import { z } from 'zod';
import type { Fields } from '../store/counters.js';
import { mergePins, type Pin, type PinStore, SETTING, unreadablePins } from './pin.js';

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
  /** What the hosts held at the last reading. */
  private texts: string[] = [];

  constructor(private readonly ask: Fields['ask']) {}

  async read(): Promise<Pin[]> {
    this.texts = await this.ask(FIELD);
    return mergePins(...this.texts.map(parsePins));
  }

  async add(pin: Pin): Promise<void> {
    const countOf = (text: string): number => parsePins(text).filter(({ tag }) => tag === pin.tag).length;
    const known = Math.max(0, ...this.texts.map(countOf));
    await this.ask(FIELD, (stored) =>
      countOf(stored) > known ? stored : printPins(mergePins(parsePins(stored), [pin])),
    );
  }

  /** Puts back pins that a host has lost, whatever has been pinned since. */
  async restore(pins: readonly Pin[]): Promise<void> {
    await this.ask(FIELD, (stored) => printPins(mergePins(parsePins(stored), pins)));
  }

  async drop(tags: readonly string[]): Promise<void> {
    await this.ask(FIELD, (stored) => printPins(parsePins(stored).filter(({ tag }) => !tags.includes(tag))));
  }
}
