import type { IdGen } from '../core/id-gen.js';
import { MAX_ID } from '../id/layout.js';
import { readTag, readWhole } from '../options/call.js';
import type { CounterEntry } from '../generators/controls.js';
import { type Command, type Flags, REDIS_FLAGS, usageError } from './command.js';
import { optionsOf } from './options.js';
import type { Output } from './output.js';
import { callOf, COUNTER_FLAGS, VALUE_FLAG, withTag } from './session.js';

const PAGE_SIZE = 500;
const NO_REDIS =
  'No Redis was named, so only the ledger was used. If the apps use Redis, which may know of higher numbers, ' +
  'run this again with --redis.';

async function withCounters(
  tag: string,
  flags: Flags,
  output: Output,
  work: (ids: IdGen) => Promise<void>,
): Promise<true> {
  const options = optionsOf(flags);
  await withTag({ tag, scope: flags.scope }, options, output, async (ids) => {
    await work(ids);
    const { gapless, strategy } = ids.describe(tag);
    if (options.redis === undefined && !gapless && strategy !== 'segment') output.warning(NO_REDIS);
  });
  return true;
}

export const peek: Command = {
  flags: { ...REDIS_FLAGS, ...COUNTER_FLAGS, ...VALUE_FLAG },
  maxArguments: 1,

  async run([givenTag], flags, output) {
    const [tag, call] = [readTag(givenTag), callOf(flags)];
    return withCounters(tag, flags, output, async (ids) =>
      output.rows([{ next: await ids.peek(tag, call) }], ({ next }) => next),
    );
  },
};

export const raise: Command = {
  flags: { ...REDIS_FLAGS, ...COUNTER_FLAGS },
  maxArguments: 2,

  async run([givenTag, number], flags, output) {
    if (number === undefined)
      throw usageError('Give a tag and its highest number in use: idgen raise invoice 1234.');
    const [tag, used, call] = [readTag(givenTag), readWhole('The number', number, MAX_ID), callOf(flags)];
    return withCounters(tag, flags, output, async (ids) => {
      const { everywhere } = await ids.raise(tag, used, call);
      await output.rows([{ used: String(used), everywhere }], () => `The counter is past ${used}.`);
      if (!everywhere) output.warning('Running apps first use up the ranges that they hold. Restart them.');
    });
  },
};

/** A scope may hold spaces and control characters, so it is quoted. */
function toText({ scope, period, next }: CounterEntry): string {
  const parts = [scope && `scope=${JSON.stringify(scope)}`, period && `period=${period}`, `next=${next}`];
  return parts.filter(Boolean).join(' ');
}

export const counters: Command = {
  flags: REDIS_FLAGS,
  maxArguments: 1,

  async run([givenTag], flags, output) {
    const tag = readTag(givenTag);
    return withCounters(tag, flags, output, async (ids) => {
      let after: string | undefined;
      do {
        const page = await ids.counters(tag, { after, limit: PAGE_SIZE });
        await output.rows(page.counters, toText);
        after = page.after;
      } while (after !== undefined);
    });
  },
};
