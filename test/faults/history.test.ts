import fc from 'fast-check';
import { History, toStretches } from '../support/history.js';
import { TAGS } from '../support/tags.js';

type Row = [app: string, tag: string, startMs: number, endMs: number, ...ids: number[]];

function record(rows: Row[], history = new History(TAGS)) {
  for (const [app, tag, startMs, endMs, ...ids] of rows) {
    history.add(app, { tag, startMs, endMs, stretches: toStretches(ids.map(BigInt)) });
  }
  return history;
}

describe('the history checker', () => {
  it('counts IDs, repeats and gaps as a Set does', () => {
    const stretch = fc.tuple(fc.nat(200), fc.integer({ min: 1, max: 30 }));
    const property = fc.property(fc.array(stretch, { minLength: 1 }), (stretches) => {
      const calls = stretches.map(([first, length]) => Array.from({ length }, (_, index) => first + index));
      const history = record(calls.map((ids) => ['a', 'incr', 0, 1, ...ids]));
      const all = calls.flat();
      const { size } = new Set(all);
      expect(history.verdict()).toMatchObject({ ids: all.length, repeats: all.length - size });
      expect(history.gaps('incr')).toBe(Math.max(...all) - Math.min(...all) + 1 - size);
    });
    fc.assert(property, { seed: 1 });
  });

  it('finds a repeat between ordered and snowflake, and none between two counters', () => {
    const tags = ['ordered', 'snowflake', 'counter', 'segment'];
    expect(record(tags.map((tag) => ['a', tag, 0, 1, 7])).verdict().repeats).toBe(1);
  });

  it('keeps its first repeat after it has grown', () => {
    const evens = Array.from({ length: 5000 }, (_, index) => 2 * index);
    expect(record([['a', 'incr', 0, 1, ...evens, 2]]).verdict().repeats).toBe(1);
  });

  it.each([
    ['goes down in one process', 'a', 'segment', 5, 1],
    ['is lower in another process, which a segment may be', 'b', 'segment', 20, 0],
    ['is lower than that of a call that had ended', 'b', 'counter', 20, 1],
    ['is lower than that of a call that still ran', 'b', 'counter', 5, 0],
  ])('judges an ID that %s', (_, app, tag, startMs, outOfOrder) => {
    const history = record([
      ['a', tag, 0, 10, 9],
      [app, tag, startMs, 30, 8],
    ]);
    expect(history.verdict().outOfOrder).toBe(outOfOrder);
  });

  it('waives the order across processes only while there are two primaries', () => {
    const history = new History(TAGS);
    history.split(15).toMs = 35;
    const rows: Row[] = [
      ['a', 'counter', 0, 10, 9],
      ['b', 'counter', 20, 30, 7],
      ['b', 'counter', 40, 50, 8],
    ];
    expect(record(rows, history).verdict().findings).toEqual(['counter: 8 after another got 9']);
  });

  it('counts coded errors apart from defects', () => {
    const history = new History(TAGS);
    const failed = { tag: 'ordered', startMs: 0, endMs: 1, stretches: [] };
    history.add('a', { ...failed, code: 'TIMEOUT' });
    history.add('a', { ...failed, defect: 'overran its deadline' });
    expect(history.verdict()).toMatchObject({ errors: { TIMEOUT: 1 }, defects: 1 });
  });
});
