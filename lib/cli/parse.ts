import { IdGenError } from '../errors.js';
import { checkDeclarations } from '../core/settings.js';
import { tidy } from '../options/values.js';
import { Inspector, type ParsedId } from '../core/inspector.js';
import { type Command, TEXT } from './command.js';
import { linesOf } from './lines.js';
import { optionsOf } from './options.js';

/** Without the spaces and quotes that a terminal, `jq` or a CSV export puts around an ID. */
function unwrap(line: string): string {
  return line.trim().replace(/^(["'])(.*)\1$/, '$2');
}

function toText({ id, date, shard, host, sequence, partition, tag }: ParsedId & { id: string }): string {
  const parts = Object.entries({ shard, host, sequence, partition, tag }).flatMap(([name, value]) =>
    value === undefined ? [] : `${name}=${value}`,
  );
  return `${id} ${date.toISOString()} ${parts.join(' ')}`;
}

export const parse: Command = {
  flags: { tag: TEXT },
  maxArguments: Infinity,

  async run(args, flags, output) {
    const inspector = new Inspector(checkDeclarations(optionsOf(flags)));
    const piped = args.length === 0;
    let [lineNumber, allRead] = [0, true];
    for await (const lines of piped ? linesOf(process.stdin) : [args]) {
      const rows = lines.map(unwrap).flatMap((id) => {
        lineNumber++;
        if (piped && id === '') return [];
        try {
          return { id, ...inspector.parse(id, tidy(flags.tag)) };
        } catch (error) {
          if (!(error instanceof IdGenError) || error.code !== 'INVALID_ID') throw error;
          output.error(error, piped ? lineNumber : undefined);
          allRead = false;
          return [];
        }
      });
      await output.rows(rows, toText);
    }
    return allRead;
  },
};
