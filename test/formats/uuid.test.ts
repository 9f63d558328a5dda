import fc from 'fast-check';
import { memoryStore } from 'nestjs-idgen/memory';
import { TypeID, typeid } from 'typeid-js';
import { decodeTime, ulid, ulidToUUID, uuidToULID } from 'ulid';
import { v4, v7, version } from 'uuid';
import { boot, failure } from './support.js';

fc.configureGlobal({ seed: 1, numRuns: 1000 });

const ids = await boot({
  user: { strategy: 'uuid', prefix: 'user_', encoding: 'typeid' },
  bare: { strategy: 'uuid', encoding: 'typeid' },
  event: { strategy: 'uuid', encoding: 'ulid' },
  file: { strategy: 'uuid', prefix: 'f_' },
  token: { strategy: 'uuid', version: 4 },
});

function attempt<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}

const uuidOf = (bytes: Uint8Array) =>
  Buffer.from(bytes)
    .toString('hex')
    .replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
const anyBits = fc.uint8Array({ minLength: 16, maxLength: 16 }).map(uuidOf);

/** A right text with a few characters put in, taken out or replaced. */
const damaged = (text: string) =>
  fc
    .array(
      fc.tuple(
        fc.oneof(fc.constant(0), fc.nat(text.length)),
        fc.constantFrom(1, 1, 1, 0),
        fc.constantFrom(...'078azAZilouILOU_- é', ''),
      ),
      { maxLength: 2 },
    )
    .map((edits) => edits.reduce((so, [at, cut, put]) => so.slice(0, at) + put + so.slice(at + cut), text));

describe('TypeID', () => {
  it('writes and reads any bits as the reference library does', () => {
    fc.assert(
      fc.property(anyBits, (uuid) => {
        const text = TypeID.fromUUID('user', uuid).toString();
        expect([ids.encode(uuid, 'user'), ids.decode(text, 'user')]).toEqual([text, uuid]);
      }),
    );
  });

  it.each([
    ['user', 'user'],
    ['bare', ''],
  ])('refuses for the tag %s what the reference library refuses', (tag, type) => {
    fc.assert(
      fc.property(
        damaged(TypeID.fromUUID(type, v7({ msecs: 1.8e12, random: new Uint8Array(16).fill(93) })).toString()),
        (text) => {
          // The library makes up a suffix where there is none, and takes any type where none is asked for.
          const theirs = attempt(() => TypeID.fromString(text));
          const uuid =
            theirs?.getType() === type && theirs.toString() === text
              ? uuidOf(theirs.toUUIDBytes())
              : undefined;
          expect(attempt(() => ids.decode(text, tag))).toBe(uuid);
          expect(attempt(() => ids.normalizeId(text, tag))).toBe(uuid && text);
        },
      ),
    );
  });

  it('issues version 7', async () => {
    expect(version(TypeID.fromString(await ids.next('user'), 'user').toUUID())).toBe(7);
  });

  it.each(['a_', 'a__b_', `${'a'.repeat(63)}_`])('takes the prefix %s', async (prefix) => {
    const id = (await boot({ a: { strategy: 'uuid', encoding: 'typeid', prefix } })).nextSync('a');
    expect(TypeID.fromString(id).getType()).toBe(prefix.slice(0, -1));
  });

  it.each(['user', 'User_', 'u1_', '_', '_a_', 'a__', 'a-b_', `${'a'.repeat(64)}_`])(
    'refuses the prefix %s',
    (prefix) =>
      expect(boot({ a: { strategy: 'uuid', encoding: 'typeid', prefix } })).rejects.toEqual(
        failure('INVALID_OPTIONS', /a.prefix must be/),
      ),
  );
});

describe('ULID', () => {
  it('writes and reads any bits as the reference library does, in either case', () => {
    fc.assert(
      fc.property(anyBits, (uuid) => {
        const text = uuidToULID(uuid);
        expect([ids.encode(uuid.toUpperCase(), 'event'), ids.decode(text, 'event')]).toEqual([text, uuid]);
        expect(ids.normalizeId(text.toLowerCase(), 'event')).toBe(text);
        expect(ids.parseId(text, 'event').timestamp).toBe(decodeTime(text));
      }),
    );
  });

  it('refuses what the reference library refuses', () => {
    fc.assert(
      fc.property(damaged('01ARZ3NDEKTSV4RRFFQ69G5FAV'), (text) => {
        expect(attempt(() => ids.decode(text, 'event'))).toBe(attempt(() => ulidToUUID(text).toLowerCase()));
      }),
    );
  });

  it('issues the UUIDs that the usual encoding would', async () => {
    const [hex, ulids] = await Promise.all(
      ['hex', 'ulid'].map(async (encoding) =>
        (await boot({ a: { strategy: 'uuid', encoding } }, { store: memoryStore({ seed: 5 }) })).nextMany(
          'a',
          3,
        ),
      ),
    );
    expect(ulids).toEqual(hex.map(uuidToULID));
  });

  it('issues text that rises, also within a millisecond', async () => {
    const texts = await ids.nextMany('event', 5000);
    expect([...new Set(texts)].sort()).toEqual(texts);
  });
});

it.each(['typeid', 'ulid'])('refuses version 4 as a %s', (encoding) =>
  expect(boot({ a: { strategy: 'uuid', version: 4, encoding } })).rejects.toEqual(
    failure('INVALID_OPTIONS', /version must be 7/),
  ),
);

describe('parseId', () => {
  const msecs = 1_645_557_742_000;

  it('reads the time of a version 7', () => {
    // The example of RFC 9562.
    expect(ids.parseId('f_017F22E2-79B0-7CC3-98C4-DC0C0C07398F')).toMatchObject({
      timestamp: msecs,
      date: new Date('2022-02-22T19:22:22Z'),
      tag: 'file',
    });
    expect(ids.parseId(TypeID.fromUUID('user', v7({ msecs })).toString())).toMatchObject({
      timestamp: msecs,
      tag: 'user',
    });
    expect(ids.parseId(ulid(msecs), 'event').timestamp).toBe(msecs);
    expect(ids.parseId(typeid().toString(), 'bare').timestamp).toBeGreaterThan(msecs);
  });

  it("reads the default's UUID, although it begins as a tag's prefix does", async () => {
    const other = await boot({ row: { prefix: '01' } }, { default: { strategy: 'uuid' } });
    expect(other.parseId(v7({ msecs })).timestamp).toBe(msecs);
  });

  it('makes up no time for another version', () => {
    expect(() => ids.parseId(`f_${v4()}`)).toThrow(failure('INVALID_ID', /holds no time/));
    expect(() => ids.parseId(ids.encode(v4(), 'user'), 'user')).toThrow(
      failure('INVALID_ID', /holds no time/),
    );
    expect(() => ids.parseId(v4(), 'token')).toThrow(failure('WRONG_STRATEGY'));
  });
});
