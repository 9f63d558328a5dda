import { keepAlive } from '../plumbing/deadline.js';
import { Runtime } from '../core/runtime.js';
import { quote } from '../errors.js';
import { readTag } from '../options/call.js';
import { type Command, REDIS_FLAGS, usageError } from './command.js';
import { optionsOf, settingsOf } from './options.js';
import { Warnings } from './warnings.js';

interface Row {
  tag: string;
  remembered: string[];
  risk?: string;
}

const RISK =
  'Without them, nothing refuses a pattern, prefix or offset that prints an ID which this tag has issued, or another ' +
  'ledger that gives its numbers again. Any of its IDs could then repeat. Its counters stay as they are.';

function toText({ tag, remembered, risk }: Row): string {
  if (!risk) return `Nothing is remembered of ${quote(tag)}.`;
  return [`These are remembered of ${quote(tag)}:`, ...remembered.map((phrase) => `  ${phrase}`), risk].join(
    '\n',
  );
}

export const unpin: Command = {
  flags: { ...REDIS_FLAGS, yes: { type: 'boolean' } },
  maxArguments: 1,

  async run([givenTag], flags, output) {
    if (givenTag === undefined) throw usageError('Give a tag: idgen unpin invoice.');
    const tag = readTag(givenTag);
    // With no declarations, the settings that are to be dropped refuse nothing.
    const settings = {
      ...settingsOf(optionsOf(flags)),
      counts: false,
      default: undefined,
      generators: new Map(),
    };
    const runtime = await Runtime.open(settings, new Warnings());
    try {
      const remembered = await keepAlive(runtime.safeguards.describe(tag));
      await output.rows([{ tag, remembered, risk: remembered.length > 0 ? RISK : undefined }], toText);
      if (remembered.length === 0) return true;
      if (!flags.yes) {
        output.warning("Nothing was dropped. Stop the tag's apps, and run this again with --yes.");
        return false;
      }
      await keepAlive(runtime.safeguards.unpin(tag));
      await output.rows([{ tag, dropped: true }], () => 'They are dropped.');
      return true;
    } finally {
      await runtime.close();
    }
  },
};
