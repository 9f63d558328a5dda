// A tag's IDs in the terms of JSON Schema. The pattern is that of the spelling which is issued.
import type { TagFormat } from '../../core/inspector.js';
import { counterForm } from '../../id/pattern/index.js';
import { Run } from '../../id/run.js';
import { systemClock } from '../../plumbing/clock.js';

const EXAMPLE_MS = Date.UTC(2027, 0, 2, 4, 56);
const EXAMPLE_LOCAL_TIME = '202701020456';

const BASE32 = '[0-9A-HJKMNP-TV-Z]';
/** The parts of a shape, which id/pattern/shape.ts explains. Any other is any text. */
const PARTS: Record<string, (count: string) => string> = {
  d: (count) => `[0-9]{${count}}`,
  n: (count) => `[0-9]{${count},19}`,
  c: (count) => `${BASE32}{${count}}`,
  k: (count) => `[0-9-]{${count}}`,
  m: () => '[0-9]{1,2}',
  a: (count) => `[0-9A-Za-z]{${count}}`,
};
const UUIDS: Record<string, string> = {
  hex: '[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}',
  typeid: '[0-7][0-9a-hjkmnp-tv-z]{25}',
  ulid: `[0-7]${BASE32}{25}`,
};

function sourceOf(shape: string): string {
  return shape.replace(/\{([a-z])(\d*)\}|[\\^$.*+?()[\]|]/g, (text, part?: string, count = '') =>
    part ? (PARTS[part]?.(count) ?? '.+') : `\\${text}`,
  );
}

function patternOf({ declaration, format }: TagFormat): string {
  const { prefix, stored, encoding = '' } = format;
  if (stored === 'uuid') return sourceOf(prefix) + UUIDS[encoding];
  if (stored === 'number')
    return sourceOf(counterForm(prefix, encoding as Parameters<typeof counterForm>[1]).shape);
  return sourceOf(declaration.strategy.pinned?.(declaration.settings).shape ?? '{t}');
}

function exampleOf({ declaration, format }: TagFormat): string {
  const { example, numbers, scheme, encoding } = format;
  if (example) return example;
  // Opaque text is meant to be hard to come by. No row has the number 0.
  if (numbers && encoding === 'opaque') return numbers.print(0n);
  if (numbers) return numbers.print(scheme?.compose(Math.max(EXAMPLE_MS, scheme.startMs), 0, 1) ?? 1n);
  const { values = [] }: { values?: readonly string[] } = declaration.settings;
  const call = {
    scope: format.showsScope ? '1' : undefined,
    values: Object.fromEntries(values.map((name) => [name, '1'])),
  };
  return String(format.formatter(call, systemClock).format(new Run(1n, 1, 1, EXAMPLE_LOCAL_TIME), 0));
}

export function schemaOf(found: TagFormat): { pattern: string; example: string } {
  return { pattern: `^${patternOf(found)}$`, example: exampleOf(found) };
}
