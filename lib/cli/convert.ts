import { Inspector } from '../core/inspector.js';
import { checkDeclarations } from '../core/settings.js';
import { tidy } from '../options/values.js';
import { type Command, TEXT, usageError } from './command.js';
import { convertEach } from './input.js';
import { optionsOf } from './options.js';

/** An ID as the tag shows it, and as its column stores it. */
interface Forms {
  id: string;
  stored: string;
}

function converter(wanted: keyof Forms): Command {
  return {
    flags: { tag: TEXT },
    maxArguments: Infinity,

    async run(args, flags, output) {
      const tag = tidy(flags.tag);
      // Without them, every number would come out as it went in.
      if (!tag || !flags.config) throw usageError('Give --tag, and the --config that declares it.');
      const inspector = new Inspector(checkDeclarations(optionsOf(flags)));
      const toRow = (given: string): Forms =>
        wanted === 'id'
          ? { id: inspector.encode(given, tag), stored: given }
          : { id: given, stored: inspector.decode(given, tag) };
      return convertEach(args, output, toRow, (row) => row[wanted]);
    },
  };
}

export const encode = converter('id');
export const decode = converter('stored');
