import { IdGenError, quote } from '../errors.js';
import { MAX_COUNT, readTag, readWhole } from '../options/call.js';
import { type Command, REDIS_FLAGS, TEXT } from './command.js';
import { optionsOf } from './options.js';
import { callOf, COUNTER_FLAGS, VALUE_FLAG, withTag } from './session.js';

function gaplessRefusal(tag: string): IdGenError {
  const message =
    `${quote(tag)} is gapless: its numbers are drawn in the transaction that stores them, and one drawn here ` +
    'would be a gap. idgen peek shows the next number, and idgen raise marks numbers as used.';
  return new IdGenError('WRONG_STRATEGY', message, { tag });
}

export const next: Command = {
  flags: {
    ...REDIS_FLAGS,
    ...COUNTER_FLAGS,
    ...VALUE_FLAG,
    count: { ...TEXT, short: 'n' },
    partition: TEXT,
    'at-least': TEXT,
  },
  maxArguments: 1,

  async run([givenTag], flags, output) {
    const tag = readTag(givenTag);
    const count = Number(readWhole('--count', flags.count ?? 1, BigInt(MAX_COUNT)));
    const call = callOf(flags);
    const issued = await withTag({ tag, scope: flags.scope }, optionsOf(flags), output, async (ids) => {
      if (ids.describe(tag).gapless) throw gaplessRefusal(tag);
      return ids.nextMany(tag, count, call);
    });
    await output.rows(
      issued.map((id) => ({ id })),
      ({ id }) => String(id),
    );
    return true;
  },
};
