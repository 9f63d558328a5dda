/// <reference lib="dom" />
import type { DecodedId, NewId } from '../ids/ids.dto.js';

const DIGITS_TODAY = 19;
const DAY_MS = 86_400_000;

function find<Found extends HTMLElement>(selector: string, within: ParentNode = document): Found {
  return within.querySelector<Found>(selector)!;
}

const input = find<HTMLInputElement>('#id');
const note = find('#note');
const parts = find('#parts');

async function call<Reply>(method: string, path: string): Promise<Reply> {
  const response = await fetch(path, { method }).catch(() => {
    throw new Error('The app does not answer. Is it still running?');
  });
  const body = (await response.json()) as Reply & { message: string };
  if (!response.ok) throw new Error(body.message);
  return body;
}

function drawPart(name: string, bits: string, value: string, detail: string): void {
  const part = find(`.${name}`, parts);
  const cells = Array.from(bits, (bit) =>
    Object.assign(document.createElement('span'), { textContent: bit, className: bit === '1' ? 'on' : '' }),
  );
  part.style.setProperty('--bits', String(bits.length));
  find('.bits', part).replaceChildren(...cells);
  find('.width', part).textContent = `${bits.length} bits`;
  find('.value', part).textContent = value;
  find('.detail', part).textContent = detail;
}

function draw({ id, bits, date, timestamp, shard, host, sequence }: DecodedId): void {
  const shardEnd = bits.time + bits.shard;
  const binary = BigInt(id)
    .toString(2)
    .padStart(shardEnd + bits.sequence, '0');
  drawPart(
    'time',
    binary.slice(0, bits.time),
    date.replace('T', ' ').replace('Z', ' UTC'),
    `${timestamp} in Unix ms`,
  );
  drawPart('shard', binary.slice(bits.time, shardEnd), String(shard), `on Redis host ${host}`);
  drawPart('sequence', binary.slice(shardEnd), String(sequence), 'within that ms');
}

/** What to show for the text in the box: an ID's parts, or why there are none. */
async function explain(text: string): Promise<DecodedId | string> {
  if (text === '') return 'Paste an ID, or make an ordered or snowflake one below.';
  // A counter's number would decode too, into a time that means nothing.
  if (!/^\d+$/.test(text) || text.length !== DIGITS_TODAY) {
    return `Only ordered and snowflake IDs have these parts. They are ${DIGITS_TODAY} digits long.`;
  }
  try {
    const decoded = await call<DecodedId>('GET', `ids/${text}`);
    // A timestamp ID has as many digits, and reads as a time some years ahead.
    if (decoded.timestamp < Date.now() + DAY_MS) return decoded;
    return `This is no ordered or snowflake ID of this app: it would date from ${decoded.date.slice(0, 10)}.`;
  } catch (error) {
    return (error as Error).message;
  }
}

async function decode(): Promise<void> {
  const typed = input.value;
  const outcome = await explain(typed.trim());
  if (input.value !== typed) return; // a later reply will draw
  parts.hidden = typeof outcome === 'string';
  note.textContent = typeof outcome === 'string' ? outcome : '';
  if (typeof outcome !== 'string') draw(outcome);
}

async function make(row: HTMLElement): Promise<void> {
  const output = find('output', row);
  try {
    const { id } = await call<NewId>('POST', `ids/${row.dataset.strategy}`);
    Object.assign(output, { textContent: id, className: '' });
    if (!row.hasAttribute('data-decodes')) return;
    input.value = id;
    await decode();
  } catch (error) {
    Object.assign(output, { textContent: (error as Error).message, className: 'failed' });
  }
}

input.addEventListener('input', () => void decode());
document.querySelectorAll<HTMLElement>('[data-strategy]').forEach((row) => {
  find('button', row).addEventListener('click', () => void make(row));
});
void make(find('[data-strategy=ordered]'));
