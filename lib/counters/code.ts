// Short codes, such as K7QX-2M9F: a counter's number, shuffled by the cipher FF1, and then one check character.
// The shuffle is a permutation, so two numbers never give one code. Issued codes depend on every detail of this file.
import { createHmac, type KeyObject } from 'node:crypto';
import { FF1 } from '@noble/ciphers/ff1.js';
import { damm } from 'cdigit';
import type { z } from 'zod';
import { IdGenError, quote } from '../errors.js';
import type { CounterControls } from '../generators/controls.js';
import type { IdFormat } from '../generators/format.js';
import { Generator, type Tag } from '../generators/generator.js';
import { KEY, NUMBER_OPTIONS } from '../generators/number-format.js';
import { defineStrategy } from '../generators/strategy.js';
import { BASE32, DIGITS, respellCrockford } from '../id/alphabets.js';
import type { Id, IdType } from '../id/run.js';
import { type Call, wrongArgument } from '../options/call.js';
import { fields, invalid, oneOf, tidied, whole } from '../options/values.js';
import { systemClock } from '../plumbing/clock.js';
import type { Counting } from './counting.js';

/** NIST allows FF1 for no fewer values. */
const MIN_CODES = 1_000_000;
/** The cipher holds the event loop for a few tenths of a second to make this many. */
const MAX_CODES_A_CALL = 10_000;
const MAX_TYPED_LENGTH = 200;
const GROUP_LENGTH = 4;

/** Damm's check for 32 characters: add each value and double, in the field of x^5 + x^2 + 1. */
function damm32(values: number[]): number[] {
  const double = (value: number): number => (value << 1) ^ (value < 16 ? 0 : 0b100101);
  return [values.reduce((sum, value) => double(sum ^ value), 0)];
}

/** Each check catches any one wrong character, and any swap of two neighbours. `part` is that of a shape. */
const ALPHABETS = {
  base32: { characters: BASE32, part: 'c', check: damm32, example: 'K7QX2M9' },
  digits: {
    characters: DIGITS,
    part: 'd',
    check: (values: number[]) => damm.computeFromNumVals(values),
    example: '4072958',
  },
};

const OPTIONS = fields({
  /** The secret that decides the order of the codes. It must never change. */
  key: tidied<KeyObject, string | undefined>(KEY),
  /** The check character counts. The prefix and the hyphens do not. */
  length: whole(1, 32).default(8),
  alphabet: oneOf(['base32', 'digits']).default('base32'),
  prefix: NUMBER_OPTIONS.prefix,
}).transform((given) => ({ ...given, start: 1n, step: 1, gapless: false, requireScope: false }));

type CodeSettings = z.output<typeof OPTIONS>;

/** How many codes there are. */
function sizeOf({ alphabet, length }: Pick<CodeSettings, 'alphabet' | 'length'>): bigint {
  return BigInt(ALPHABETS[alphabet].characters.length) ** BigInt(length - 1);
}

function derive({ key }: CodeSettings, purpose: 'cipher' | 'fingerprint'): Buffer {
  return createHmac('sha256', key).update(`nestjs-idgen code 1:${purpose}`).digest();
}

/** As few groups as can be, of lengths as equal as can be, the longer ones first. */
function groupsOf(text: string): string[] {
  if (text.length <= GROUP_LENGTH) return [text];
  const length = Math.ceil(text.length / Math.ceil(text.length / GROUP_LENGTH));
  return [text.slice(0, length), ...groupsOf(text.slice(length))];
}

/** What is left of typed text without its spaces and dashes, its case, and its look-alike letters. */
function essenceOf(text: string): string {
  return respellCrockford(text.replace(/[\s\p{Pd}]/gu, ''));
}

function codeFormat(settings: CodeSettings, tag: string): IdFormat {
  const { prefix, length, alphabet } = settings;
  const { characters, check, example } = ALPHABETS[alphabet];
  const [radix, size, typedPrefix] = [characters.length, sizeOf(settings), essenceOf(prefix)];
  const cipher = FF1(radix, derive(settings, 'cipher'), Buffer.from(tag));
  const valuesOf = (text: string): number[] => [...text].map((character) => characters.indexOf(character));
  const print = (values: number[]): string =>
    prefix + groupsOf([...values, ...check(values)].map((value) => characters[value]).join('')).join('-');

  const codeOf = (number: bigint): string => {
    if (number > size) {
      const message = `The tag ${quote(tag)} has issued all of its ${size} codes. Give it a greater length.`;
      throw new IdGenError('COUNTER_EXHAUSTED', message, { tag });
    }
    const digits = (number - 1n).toString(radix).padStart(length - 1, '0');
    return print(cipher.encrypt([...digits].map((digit) => parseInt(digit, radix))));
  };
  const normalize = (id: Id): string | undefined => {
    const typed = typeof id === 'string' && id.length <= MAX_TYPED_LENGTH ? essenceOf(id) : '';
    const values = typed.startsWith(typedPrefix) ? valuesOf(typed.slice(typedPrefix.length)) : [];
    if (values.length !== length || values.includes(-1)) return undefined;
    const last = values.pop();
    return check(values)[0] === last ? print(values) : undefined;
  };
  return {
    prefix,
    stored: 'text',
    caseSensitive: false,
    example: print(valuesOf(example.repeat(length).slice(0, length - 1))),
    formatter: () => ({ format: (run, index) => codeOf(run.at(index)) }),
    normalize,
    encode: normalize,
    decode: normalize,
  };
}

/** A counter, within the limits of its codes. */
class CodeGenerator extends Generator {
  constructor(
    tag: Tag,
    private readonly counter: Generator,
    private readonly size: bigint,
  ) {
    super(tag, systemClock);
  }

  override take(as: IdType, count: number | undefined, call: Call): Promise<Id | Id[]> {
    if ((count ?? 1) > MAX_CODES_A_CALL)
      throw wrongArgument('count', `at most ${MAX_CODES_A_CALL} for a code`, count);
    return this.counter.take(as, count, call);
  }

  override controls(): CounterControls {
    const controls = this.counter.controls();
    const raise: CounterControls['raise'] = (used, call) => {
      if (used < this.size) return controls.raise(used, call);
      // It would use up the tag for good.
      const message = `raise takes how many codes have been issued, which is below ${this.size}. It takes no code.`;
      throw new IdGenError('INVALID_ARGUMENT', message, { argument: 'The number' });
    };
    return { ...controls, raise };
  }
}

export const code = defineStrategy({
  name: 'code',
  options: OPTIONS,
  needs: 'ledger',
  check({ alphabet, length }, _layout, path) {
    let least = length;
    while (sizeOf({ alphabet, length: least }) < MIN_CODES) least++;
    if (least === length) return;
    throw invalid(
      `${path}.length`,
      `must be at least ${least} with the alphabet ${quote(alphabet)}: the cipher needs a million codes to hide their order`,
    );
  },
  // As a pattern, which is an option that earlier releases can read.
  pinned(settings) {
    const { prefix, length, alphabet } = settings;
    const groups = groupsOf('X'.repeat(length));
    const key = `fingerprint ${derive(settings, 'fingerprint').toString('hex', 0, 8)}`;
    return {
      option: 'pattern',
      value: prefix + groups.join('-'),
      encoding: 'decimal',
      alphabet,
      key,
      shape: prefix + groups.map((group) => `{${ALPHABETS[alphabet].part}${group.length}}`).join('-'),
      space: `{code ${alphabet} ${length} ${key}}`,
    };
  },
  format: (settings, _layout, tag) => codeFormat(settings, tag),
  create: (settings, tag, counting: Counting) =>
    new CodeGenerator(tag, counting.counter(tag, settings), sizeOf(settings)),
});
