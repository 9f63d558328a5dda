import { Inspector, type ParsedId } from '../core/inspector.js';
import { checkDeclarations } from '../core/settings.js';
import { tidy } from '../options/values.js';
import { type Command, TEXT } from './command.js';
import { convertEach } from './input.js';
import { optionsOf } from './options.js';

type Row = Partial<ParsedId> & Pick<ParsedId, 'timestamp' | 'date'> & { id: string };

const DAY_MS = 86_400_000;

function toText({ id, date, shard, host, sequence, partition, tag }: Row): string {
  const parts = Object.entries({ shard, host, sequence, partition, tag }).flatMap(([name, value]) =>
    value === undefined ? [] : `${name}=${value}`,
  );
  return [id, date.toISOString(), ...parts].join(' ');
}

export const parse: Command = {
  flags: { tag: TEXT },
  maxArguments: Infinity,

  async run(args, flags, output) {
    const inspector = new Inspector(checkDeclarations(optionsOf(flags)));
    const tag = tidy(flags.tag);
    let latestMs = 0;
    const toRow = (id: string): Row => {
      const row = { id, ...inspector.parse(id, tag) };
      latestMs = Math.max(latestMs, row.timestamp);
      const isUuid = inspector.formatOf(tag ?? row.tag).format.stored === 'uuid';
      return isUuid ? { id, timestamp: row.timestamp, date: row.date, tag: row.tag } : row;
    };
    const allRead = await convertEach(args, output, toRow, toText);
    if (latestMs > Date.now() + DAY_MS) {
      output.warning(
        'A time is in the future. An ID does not record its layout or strategy: check --layout and --tag.',
      );
    }
    return allRead;
  },
};
