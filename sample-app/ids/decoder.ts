import { BadRequestException, Injectable } from '@nestjs/common';
import { IdGenError, IdGenService, type ParsedId } from 'nestjs-idgen';
import type { DecodedId } from './ids.dto.js';

const DIGITS = 19;
/** This app made no ID before then. */
const FIRST_MS = Date.UTC(2025, 0);
/** Redis's clock may be ahead of this process's. */
const LEEWAY_MS = 86_400_000;

/** Why text that is not 19 digits cannot be decoded. */
function flawOf(text: string): string | undefined {
  if (text.startsWith('ord_')) return "An order's ID is opaque: it shows no time, count or neighbour.";
  if (/^\w{4}-\w{4}$/.test(text)) return 'This is a short code. It shows no time, count or neighbour.';
  if (/^[A-Z]+[-/][\d/-]+$/.test(text))
    return 'This is a serial number. It holds only what you can read in it.';
  if (/^[\da-f]{8}-[\da-f-]{27}$/i.test(text)) return 'This is a UUID. It has no shard or sequence.';
  if (/^\d[\d.,]*e\+?\d+$/i.test(text))
    return 'This number was rounded, as by a spreadsheet. Copy it as text.';
  const [stray] = /\D/u.exec(text) ?? [];
  if (stray) return `An ID has only digits, and this has ${JSON.stringify(stray)}.`;
  if (text.length === DIGITS) return undefined;
  const length = `An ID with a time has ${DIGITS} digits, and this has ${text.length}.`;
  return text.length < DIGITS ? `${length} It is cut short, or a counter's number.` : length;
}

/** An ID does not record its strategy, so this takes the one reading that gives a time in the app's life. */
@Injectable()
export class Decoder {
  constructor(private readonly ids: IdGenService) {}

  decode(id: string): DecodedId {
    const flaw = flawOf(id);
    if (flaw) throw new BadRequestException(flaw);
    const readings = (['ordered', 'timestamp'] as const).flatMap((strategy) => {
      const parts = this.parse(id, strategy);
      return parts ? { strategy, ...parts } : [];
    });
    const [reading, rival] = readings.filter(
      ({ timestamp }) => timestamp >= FIRST_MS && timestamp < Date.now() + LEEWAY_MS,
    );
    if (rival) throw new BadRequestException('This could be an ordered ID or a timestamp ID.');
    if (!reading) {
      const years = readings.map(({ date }) => date.getUTCFullYear()).join(' or ');
      const reason = years ? `it would date from ${years}` : 'it is too large for 63 bits';
      throw new BadRequestException(`This is not an ID of this app: ${reason}.`);
    }
    const { timeBits, shardBits, sequenceBits } = this.ids.layout;
    const bits = { time: timeBits, shard: shardBits, sequence: sequenceBits };
    return {
      id,
      ...reading,
      date: reading.date.toISOString(),
      ...(reading.strategy === 'ordered' && { bits }),
    };
  }

  private parse(id: string, tag: string): ParsedId | undefined {
    try {
      return this.ids.parseId(id, tag);
    } catch (error) {
      if (error instanceof IdGenError && error.code === 'INVALID_ID') return undefined;
      throw error;
    }
  }
}
