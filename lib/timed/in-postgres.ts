// The PostgreSQL functions that `idgen sql` prints.
import { describeLayout, lastHostOf, type Layout, originsOf, slotsOf, spareSlotOf } from '../id/layout.js';
import { invalid } from '../options/values.js';
import { LEAD_MS } from './stream.js';

/**
 * The sequence holds Unix ms above these bits, and a position in that millisecond below. Only the first positions
 * are used. The rest is a margin, which the callers that wait for the lock cannot cross, as each takes only one.
 */
const POSITION_BITS = 20;
const MAX_POSITIONS = 2 ** 16;
/** "idgens" in ASCII. */
const LOCK = 0x696467656e73;

/**
 * The spare slot of the last host. No ticket has a spare slot, and reserved shards lie below it. The ledger, which is
 * the last host, keeps to the slots above it wherever there is one.
 */
export function sqlShardOf(layout: Layout): number {
  const spare = spareSlotOf(layout);
  if (slotsOf(layout) - spare > 1) return spare * originsOf(layout) + lastHostOf(layout);
  throw invalid(
    'layout',
    'has no shard to spare for idgen_next(). That takes more shardBits, or fewer hostBits or reservedShards',
  );
}

/**
 * One statement, so that any migration tool can send it, and it takes effect whole or not at all.
 *
 * Most calls only take the sequence's next position. Once a millisecond, one moves the sequence on, under a lock. Others
 * can take positions between its `nextval` and its `setval`, but only in the millisecond that it leaves.
 */
export function postgresFunctions(layout: Layout): string {
  const { epochMs, endMs, shardBits, sequenceBits, partitionBits } = layout;
  const timeShift = shardBits + sequenceBits + partitionBits;
  const shard = sqlShardOf(layout);
  const positions = Math.min(2 ** sequenceBits, MAX_POSITIONS);
  const [takenMs, position] = [`(taken >> ${POSITION_BITS})`, `(taken & ${2 ** POSITION_BITS - 1})`];
  const isSpent = `${takenMs} < now_ms OR ${position} >= ${positions}`;
  const low = partitionBits
    ? `(${position} << ${partitionBits}) | floor(random() * ${2 ** partitionBits})::bigint`
    : position;
  const note = `nestjs-idgen 1, layout ${describeLayout(layout)}`;
  return `-- idgen_next() and idgen_time(id), from nestjs-idgen. They are for one database in each namespace.
DO $install$
DECLARE
  positions text := format('%I.idgen_positions', current_schema());
BEGIN
  PERFORM pg_advisory_xact_lock(${LOCK + 1});
  IF to_regclass(positions) IS NULL THEN
    CREATE SEQUENCE idgen_positions;
    COMMENT ON SEQUENCE idgen_positions IS '${note}';
  ELSIF obj_description(to_regclass(positions), 'pg_class') <> '${note}' THEN
    RAISE 'idgen_next() was made for another layout, whose IDs this one could repeat.'
      USING HINT = 'If those IDs do not matter, drop the sequence idgen_positions.';
  END IF;

  EXECUTE format($next$
    CREATE OR REPLACE FUNCTION idgen_next() RETURNS bigint LANGUAGE plpgsql AS $body$
    DECLARE
      positions CONSTANT regclass := %L;
      -- Unix ms, and in the low ${POSITION_BITS} bits a position in that millisecond. No rollback undoes a sequence.
      taken bigint := nextval(positions);
      now_ms bigint := floor(date_part('epoch', clock_timestamp()) * 1000);
    BEGIN
      IF ${isSpent} THEN
        BEGIN
          PERFORM pg_advisory_xact_lock(${LOCK});
          taken := nextval(positions);
          IF ${isSpent} THEN
            IF greatest(now_ms, ${takenMs} + 1) NOT BETWEEN ${epochMs} AND ${endMs - 1} THEN
              RAISE 'The time is outside of what the layout of idgen_next() can hold.';
            ELSIF ${takenMs} < now_ms THEN
              -- The random start keeps the low bits even.
              taken := (now_ms << ${POSITION_BITS}) + floor(random() * ${positions})::bigint;
            ELSE
              -- Ahead of the clock, IDs move on no faster than time passes.
              IF ${takenMs} >= now_ms + ${LEAD_MS} THEN PERFORM pg_sleep(0.001); END IF;
              taken := (${takenMs} + 1) << ${POSITION_BITS};
            END IF;
            taken := setval(positions, taken);
          END IF;
          -- An error ends this block and frees its lock. That holds for this one, and for a cancelled statement.
          RAISE SQLSTATE 'IDGEN';
        EXCEPTION WHEN SQLSTATE 'IDGEN' THEN
        END;
      END IF;
      RETURN ((${takenMs} - ${epochMs}) << ${timeShift}) | (${shard}::bigint << ${sequenceBits + partitionBits}) | ${low};
    END $body$
  $next$, positions);

  CREATE OR REPLACE FUNCTION idgen_time(id bigint) RETURNS timestamptz LANGUAGE sql IMMUTABLE PARALLEL SAFE
    AS 'SELECT to_timestamp(((id >> ${timeShift}) + ${epochMs}) / 1000.0)';
END $install$;`;
}
