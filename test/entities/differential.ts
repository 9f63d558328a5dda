// Runs the same operations on tables with plain keys and on tables with opaque, prefixed keys, and compares them.
import { createIdGen } from 'nestjs-idgen/core';
import { memoryStore } from 'nestjs-idgen/memory';

/** The tags that the tables' keys can have. Their numbers are exact even where a driver reads them as numbers. */
const TAGS = ['cart', 'item', 'topic', 'user'];
const SEEDED = 7_000_000_000;
const GENERATED = 8_000_000_000;
const TEXT = new RegExp(`\\b(${TAGS.join('|')})_[0-9A-Z]{26}\\b`, 'g');
const NUMBER = /\b[78]000\d{6}\b/g;

export interface Side {
  name: 'plain' | 'opaque';
  ids: any;
  /** The key of a tag's nth seeded row, as the app sees it. Generated keys are above all of these. */
  key(tag: string, n: number): string;
}

type Run<Db> = (db: Db, side: Side) => unknown;

export type Operation<Db> =
  | Run<Db>
  | {
      run: Run<Db>;
      /** With opaque keys, the call fails with one of our codes, and a message that matches. An ORM may wrap the error. */
      refused?: RegExp;
      /** The result is raw, and is documented to hold the stored numbers. */
      raw?: boolean;
    };

export interface Tables<Db> {
  /** Makes one side's tables. The two sides are open at once, so give them tables or databases of their own. */
  open(side: Side): Promise<Db>;
  /** Puts the same rows in them, before each operation. */
  seed(db: Db, side: Side): Promise<unknown>;
  /** Everything that is stored, in a fixed order. It is compared after each operation that was not refused. */
  dump(db: Db, side: Side): Promise<unknown>;
  close(db: Db): unknown;
}

/** Declares a test for each operation. An operation that fails with plain keys fails its test. */
export function differential<Db>(tables: Tables<Db>, operations: Record<string, Operation<Db>>): void {
  const sides: [Db, Side][] = [];
  beforeAll(async () => {
    for (const name of ['plain', 'opaque'] as const) {
      const side = await sideOf(name);
      sides.push([await tables.open(side), side]);
    }
  }, 180_000);
  afterAll(() => Promise.all(sides.map(([db, { ids }]) => Promise.all([tables.close(db), ids.close()]))));

  it.each(Object.entries(operations))('%s', async (_, operation) => {
    const { run, refused, raw } = typeof operation === 'function' ? ({ run: operation } as any) : operation;
    const outcomeOf = async ([db, side]: [Db, Side]) => {
      await tables.seed(db, side);
      const decoded = decoder(side);
      const result = decoded(await run(db, side), raw);
      return { result, stored: decoded(await tables.dump(db, side), true) };
    };
    const plain = await outcomeOf(sides[0]).catch((cause) => {
      throw new Error(`With plain keys: ${cause.message}`, { cause });
    });
    if (!refused) return expect(await outcomeOf(sides[1])).toEqual(plain);
    const error = await outcomeOf(sides[1]).catch((error) => error);
    expect(error).toMatchObject({
      code: expect.stringMatching(/^INVALID_/),
      message: expect.stringMatching(refused),
    });
  });
}

async function sideOf(name: Side['name']): Promise<Side> {
  const shown = (tag) => ({ prefix: `${tag}_`, encoding: 'opaque', keys: ['k'.repeat(32)] });
  const generators = Object.fromEntries(
    TAGS.map((tag) => [tag, { strategy: 'counter', start: GENERATED, ...(name === 'opaque' && shown(tag)) }]),
  );
  const ids = await createIdGen({ store: memoryStore(), generators } as any);
  return { name, ids, key: (tag, n) => ids.encode(SEEDED + TAGS.indexOf(tag) * 1000 + n, tag) };
}

/**
 * Gives a value as JSON, with `<number>` for each key. A bare number on the opaque side stays as it is, so a leak
 * shows as a difference. Generated keys are renamed in the order in which they appear.
 */
function decoder({ name, ids }: Side) {
  const generated = new Map<string, string>();
  const shown = (number: string) => {
    if (Number(number) >= GENERATED && !generated.has(number)) generated.set(number, `new ${generated.size}`);
    return `<${generated.get(number) ?? number}>`;
  };
  const isKey = (value) => typeof value === 'bigint' || (Number.isInteger(value) && value >= SEEDED);
  const either = new RegExp(`${TEXT.source}|${NUMBER.source}`, 'g');
  return (value: unknown, isRaw = false) => {
    const json = JSON.stringify(value ?? null, (_, part) => (isKey(part) ? String(part) : part));
    const bare = (number) => (name === 'plain' || isRaw ? shown(number) : number);
    const decoded = json.replace(either, (text, tag) => (tag ? shown(ids.decode(text, tag)) : bare(text)));
    // A many-to-many collection has no order, and MariaDB's plan for it varies.
    const byText = (a, b) => JSON.stringify(a).localeCompare(JSON.stringify(b));
    return JSON.parse(decoded, (key, part) =>
      key === 'topics' && Array.isArray(part) ? part.sort(byText) : part,
    );
  };
}
