import fc from 'fast-check';
import { History, toStretches, type Call } from '../support/history.js';
import { numbered, TAGS } from '../support/tags.js';

type Row = [app: string, tag: string, startMs: number, endMs: number, ...ids: number[]];

function record(rows: Row[], history = new History(TAGS)) {
  for (const [app, tag, startMs, endMs, ...ids] of rows) {
    history.add(app, { tag, startMs, endMs, stretches: toStretches(ids.map(BigInt)) });
  }
  return history;
}

describe('the history checker', () => {
  it('counts IDs, repeats and gaps as a Set does', () => {
    const stretch = fc.tuple(fc.integer({ min: 1, max: 200 }), fc.integer({ min: 1, max: 30 }));
    const property = fc.property(fc.array(stretch, { minLength: 1 }), (stretches) => {
      const calls = stretches.map(([first, length]) => Array.from({ length }, (_, index) => first + index));
      const history = record(
        calls.map((ids) => ['a', 'counter', 0, 1, ...ids]),
        new History(TAGS, true),
      );
      const all = calls.flat();
      const { size } = new Set(all);
      expect(history.finalVerdict()).toMatchObject({
        ids: all.length,
        repeats: all.length - size,
        gaps: Math.max(...all) - size,
      });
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

describe('the history checker, where one database issues the counters', () => {
  /** A call that lasts 10 ms. */
  const got = (startMs: number, ids: (number | bigint)[], more: Partial<Call> = {}): Call => ({
    tag: 'counter',
    startMs,
    endMs: startMs + 10,
    stretches: toStretches(ids.map(BigInt)),
    ...more,
  });
  const inScope = (startMs: number, scope: string, count: number) =>
    got(startMs, [numbered(scope, String(count))], { tag: 'scoped' });
  const loss = (startMs: number, count: number, tag = 'counter') => ({
    tag,
    startMs,
    endMs: startMs + 10,
    count,
  });

  /** Each call is made by another app. */
  function judge(calls: Call[], losses: ReturnType<typeof loss>[] = [], history = new History(TAGS, true)) {
    calls.forEach((call, index) => history.add(`app${index}`, call));
    for (const one of losses) history.addLoss(one);
    return history.finalVerdict();
  }

  const [one, ten] = [got(100, [1]), got(200, [10])];

  it('names a gap, and the episode in which it showed', () => {
    const history = new History(TAGS, true);
    history.begin('flush', 150);
    history.begin('eviction', 300);
    expect(judge([one, ten], [], history).findings).toEqual([
      'counter: 8 of 2 to 9 skipped, 60 ms into "flush"',
    ]);
  });

  it('expects each scope to start at 1', () => {
    expect(judge([inScope(0, '7', 1), inScope(0, '8', 1), inScope(0, '9', 4)]).gaps).toBe(3);
  });

  it('looks for no gap in a segment', () => {
    expect(judge([got(0, [5], { tag: 'segment' })]).gaps).toBe(0);
  });

  it.each([
    ['`atLeast`', [got(200, [10], { skipsTo: 9n })], 0],
    ['`raise`', [got(150, [], { skipsTo: 9n }), ten], 0],
    [
      'a `raise` that failed, and may have been applied',
      [got(150, [], { skipsTo: 9n, code: 'TIMEOUT' }), ten],
      0,
    ],
    ['a `raise` to the middle of the gap', [got(150, [], { skipsTo: 5n }), ten], 4],
    ['a `raise` below the gap', [got(150, [], { skipsTo: 1n }), ten], 8],
    ['a `raise` above the gap', [ten, got(300, [], { skipsTo: 20n })], 8],
    ['a call that failed', [got(150, [], { code: 'TIMEOUT' }), ten], 8],
  ])('counts what is left of a gap of 8 after %s', (_, calls, gaps) => {
    expect(judge([one, ...calls])).toMatchObject({ gaps, outOfOrder: 0, defects: 0 });
  });

  it.each([
    ['as large', [loss(150, 8)], 0],
    ['smaller', [loss(150, 3), loss(160, 2)], 3],
    ['earlier', [loss(50, 8)], 8],
    ['later', [loss(250, 8)], 8],
    ['of another tag', [loss(150, 8, 'serial')], 8],
  ])('counts what is left of a gap of 8 after losses that are %s', (_, losses, gaps) => {
    expect(judge([one, ten], losses).gaps).toBe(gaps);
  });

  it('lets a lost number excuse only one skipped number', () => {
    expect(judge([one, ten, got(300, [19])], [loss(200, 10)]).gaps).toBe(6);
  });

  it('finds an `atLeast` and a `raise` that had no effect', () => {
    expect(judge([got(0, [1], { skipsTo: 9n })]).defects).toBe(1);
    expect(judge([got(0, [], { skipsTo: 9n }), one]).outOfOrder).toBe(1);
    expect(judge([got(95, [], { skipsTo: 9n }), one]).outOfOrder).toBe(0);
  });

  it('checks the order inside each scope, and not between them', () => {
    expect(judge([inScope(0, '8', 1), inScope(20, '7', 1)]).outOfOrder).toBe(0);
    expect(judge([inScope(0, '7', 2), inScope(20, '7', 1)]).outOfOrder).toBe(1);
  });

  it('checks the order while there are two primaries', () => {
    const history = new History(TAGS, true);
    history.split(0);
    expect(judge([got(0, [2]), one], [], history).outOfOrder).toBe(1);
  });
});
