import fc from 'fast-check';
import { ulid } from 'ulid';
import { boot, failure } from './support.js';

const GENERATORS = {
  hex: { strategy: 'uuid' },
  typeid: { strategy: 'uuid', encoding: 'typeid', prefix: 'user_' },
  ulid: { strategy: 'uuid', encoding: 'ulid' },
  random: { strategy: 'uuid', version: 4 },
};

describe('idRange for UUIDs', () => {
  it.each(['hex', 'typeid', 'ulid'])('holds the %s IDs of a span, and no others', async (tag) => {
    const ids = await boot(GENERATORS);
    const idAt = (timeMs: number, uuid: string) => {
      const time = timeMs.toString(16).padStart(12, '0');
      return ids.encode(`${time.slice(0, 8)}-${time.slice(8)}${uuid.slice(13)}`, tag);
    };
    const times = fc.integer({ min: 1, max: 2 ** 47 });
    fc.assert(
      fc.property(times, fc.nat(), fc.uuid({ version: 7 }), (from, length, uuid) => {
        const to = from + length;
        const { min, max } = ids.idRange(from, to, tag);
        const found = [from - 1, from, to, to + 1]
          .map((ms) => idAt(ms, uuid))
          .map((id) => id >= min && id <= max);
        expect(found).toEqual([false, true, true, false]);
        expect([min, max].map((id) => ids.parseId(id, tag).timestamp)).toEqual([from, to]);
      }),
      { seed: 1 },
    );
    const issued = await ids.next(tag);
    const { date } = ids.parseId(issued, tag);
    const { min, max } = ids.idRange(date, date, tag);
    expect([max, issued, min].sort()).toEqual([min, issued, max]);
  });

  it("holds another library's ULIDs, whatever their bits", async () => {
    const ids = await boot(GENERATORS);
    expect(ids.idRange(1000, 2000, 'ulid')).toEqual({
      min: ulid(1000, () => 0),
      max: ulid(2000, () => 0.999),
    });
  });

  it('cuts a span to the times that a UUID holds, and refuses version 4', async () => {
    const ids = await boot(GENERATORS);
    expect(ids.idRange('1960-01-01', 8e15, 'hex')).toEqual({
      min: '00000000-0000-7000-8000-000000000000',
      max: 'ffffffff-ffff-7fff-bfff-ffffffffffff',
    });
    expect(() => ids.idRange(0, 1, 'random')).toThrow(failure('WRONG_STRATEGY', /version 7/));
  });
});
