/// <reference lib="dom" />
import type { Preview } from '../companies/companies.dto.js';
import type { DecodedId, NewId } from '../ids/ids.dto.js';
import { idIn } from './pasted.js';

type State = 'done' | 'pending' | 'failed';

function find(selector: string, within: ParentNode = document): HTMLElement {
  const found = within.querySelector<HTMLElement>(selector);
  if (!found) throw new Error(`The page has no ${selector}.`);
  return found;
}

const input = find('#id') as HTMLInputElement;
const note = find('#note');
const parts = find('#parts');
const series = find('#series') as HTMLFormElement;
const next = find('#next');

/** The latest action on each part of the page. A reply to an earlier one is dropped. */
const latest = new Map<HTMLElement, object>();

/** Starts an action on a part, and gives a test of whether it is still the latest. */
function claim(part: HTMLElement): () => boolean {
  const action = {};
  latest.set(part, action);
  return () => latest.get(part) === action;
}

function say(place: HTMLElement, state: State, text: string): void {
  Object.assign(place, { className: state, textContent: text });
}

/** The parts keep their room when they are not shown, so that the buttons below do not move. */
function showDecoder(state: State, text: string, decoded?: DecodedId): void {
  say(note, state, text);
  parts.classList.toggle('blank', !decoded);
  if (decoded) draw(decoded);
}

async function call<Reply>(method: string, path: string): Promise<Reply> {
  const response = await fetch(path, { method }).catch(() => {
    throw new Error('The app does not answer. Is it still running?');
  });
  const body = (await response.json().catch(() => ({ message: response.statusText }))) as Reply & {
    message: string;
    field?: string;
  };
  if (!response.ok) throw Object.assign(new Error(body.message), { field: body.field });
  return body;
}

function drawPart(name: string, bits: string, value: string, detail: string): void {
  const part = find(`.${name}`, parts);
  const cells = Array.from(bits, (bit) =>
    Object.assign(document.createElement('span'), { textContent: bit, className: bit === '1' ? 'on' : '' }),
  );
  part.style.setProperty('--bits', String(bits.length || ''));
  find('.bits', part).replaceChildren(...cells);
  find('.width', part).textContent = bits && `${bits.length} bits`;
  find('.value', part).textContent = value;
  find('.detail', part).textContent = detail;
}

function draw({ id, bits, date, timestamp, shard, host, sequence }: DecodedId): void {
  const shardEnd = bits ? bits.time + bits.shard : 0;
  // A timestamp ID is made of decimal digits, so it has no bits to draw.
  const binary = bits
    ? BigInt(id)
        .toString(2)
        .padStart(shardEnd + bits.sequence, '0')
    : '';
  const time = date.replace('T', ' ').replace('Z', ' UTC');
  drawPart('time', binary.slice(0, bits?.time), time, `${timestamp} in Unix ms`);
  drawPart('shard', binary.slice(bits?.time, shardEnd), String(shard), `on host ${host}`);
  drawPart('sequence', binary.slice(shardEnd), String(sequence), 'within that ms');
}

async function decode(): Promise<void> {
  const isLatest = claim(input);
  if (input.value.trim() === '') return showDecoder('done', 'Paste an ID, or make one below.');
  showDecoder('pending', 'Reading…');
  try {
    const decoded = await call<DecodedId>('GET', `ids/${encodeURIComponent(idIn(input.value))}`);
    if (!isLatest()) return;
    showDecoder('done', decoded.bits ? 'An ordered or snowflake ID' : 'A timestamp ID', decoded);
  } catch (error) {
    if (isLatest()) showDecoder('failed', (error as Error).message);
  }
}

async function make(row: HTMLElement): Promise<void> {
  const output = find('output', row);
  const isLatest = claim(output);
  const ownsDecoder = row.hasAttribute('data-decodes') ? claim(input) : () => false;
  say(output, 'pending', 'Making…');
  if (ownsDecoder()) {
    input.value = '';
    showDecoder('pending', 'Making an ID…');
  }
  try {
    const { id } = await call<NewId>('POST', `ids/${row.dataset.strategy}`);
    if (isLatest()) say(output, 'done', id);
    if (!ownsDecoder()) return;
    input.value = id;
    await decode();
  } catch (error) {
    const { message } = error as Error;
    if (isLatest()) say(output, 'failed', message);
    if (ownsDecoder()) showDecoder('failed', message);
  }
}

async function preview(): Promise<void> {
  const isLatest = claim(next);
  const fields = Array.from(series.querySelectorAll('input'));
  const show = (state: State, text: string, wrongField?: string): void => {
    if (!isLatest()) return;
    say(next, state, text);
    for (const field of fields) field.ariaInvalid = String(field.name === wrongField);
  };
  next.classList.add('pending');
  try {
    const query = new URLSearchParams(fields.map(({ name, value }) => [name, value]));
    show('done', (await call<Preview>('GET', `companies/shop/preview?${query}`)).next);
  } catch (error) {
    const { message, field } = error as Error & { field?: string };
    show('failed', message, field);
  }
}

series.addEventListener('input', () => void preview());
void preview();
input.addEventListener('input', () => void decode());
document.querySelectorAll<HTMLElement>('[data-strategy]').forEach((row) => {
  find('button', row).addEventListener('click', () => void make(row));
});
// An ID may have been pasted before this script came.
void (input.value ? decode() : make(find('[data-strategy=ordered]')));
