import type { IdGen } from '../core/id-gen.js';
import { quote } from '../errors.js';
import { MAX_ID } from '../id/layout.js';
import { type CountersOptions, readScope, readTag, readWhole } from '../options/call.js';
import type { CounterEntry } from '../generators/controls.js';
import { type Command, type Flags, REDIS_FLAGS, TEXT, usageError } from './command.js';
import { optionsOf } from './options.js';
import type { Output } from './output.js';
import { callOf, COUNTER_FLAGS, SCOPE_FLAGS, VALUE_FLAG, withTag } from './session.js';

const PAGE_SIZE = 500;
const NO_REDIS =
  'No Redis was named, so only the ledger was used. If the apps use Redis, which may know of higher numbers, ' +
  'run this again with --redis.';

async function withCounters(
  tag: string,
  flags: Flags,
  output: Output,
  work: (ids: IdGen) => Promise<void>,
  onlyReads = false,
): Promise<true> {
  const options = optionsOf(flags);
  await withTag({ tag, scope: flags.scope, onlyReads }, options, output, async (ids) => {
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
    return withCounters(
      tag,
      flags,
      output,
      async (ids) => output.rows([{ next: await ids.peek(tag, call) }], ({ next }) => next),
      true,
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

async function list(ids: IdGen, tag: string, call: CountersOptions, output: Output): Promise<void> {
  let after: string | undefined;
  do {
    const page = await ids.counters(tag, { ...call, after, limit: PAGE_SIZE });
    await output.rows(page.counters, toText);
    after = page.after;
  } while (after !== undefined);
}

export const counters: Command = {
  flags: { ...REDIS_FLAGS, ...SCOPE_FLAGS },
  maxArguments: 1,

  async run([givenTag], flags, output) {
    const [tag, call] = [readTag(givenTag), callOf(flags)];
    return withCounters(tag, flags, output, (ids) => list(ids, tag, call, output), true);
  },
};

export const forget: Command = {
  flags: { ...REDIS_FLAGS, scope: TEXT, yes: { type: 'boolean' } },
  maxArguments: 1,

  async run([givenTag], flags, output) {
    if (givenTag === undefined || flags.scope === undefined)
      throw usageError('Give a tag and a scope: idgen forget invoice --scope acme.');
    const [tag, scope] = [readTag(givenTag), readScope(flags.scope)];
    const erase = async (ids: IdGen): Promise<void> => {
      if (optionsOf(flags).ledger !== 'redis') await list(ids, tag, { scope }, output);
      if (!flags.yes) return;
      await ids.forget(tag, { scope });
      await output.rows([{ scope, erased: true }], () => `Nothing is left of the scope ${quote(scope)}.`);
    };
    await withCounters(tag, flags, output, erase, !flags.yes);
    if (!flags.yes)
      output.warning(
        'Nothing was erased. If no app will call this scope again, add --yes. A later call would repeat its numbers.',
      );
    return Boolean(flags.yes);
  },
};
