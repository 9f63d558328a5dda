-- A counter that cannot outrun the clock. It serves `ordered`, `timestamp` and `snowflake`.
--
-- Time is cut into ticks, and each tick of a stream has a fixed number of positions. No position is granted twice,
-- and none lies more than a few ms ahead of the clock. So when the state is in doubt, it is safe to go on from a
-- little after the latest time that anyone knows. The script never waits: it tells the caller how long to.
--
-- The times, in an example where the server has restarted from a snapshot, with its time of day set back:
--   now          1000   TIME
--   storedClock   900   the clock in the snapshot
--   seen         1200   the last clock that this host told the caller. It is above storedClock, so writes were lost.
--   expected     1300   seen, plus the 100 ms that have passed since: other callers may have got that far
--   wall         1010   the caller's time of day
--   clock        1300   the latest of the server's times. It never goes back.
--   floor        1792   clock + 250 = 1550, rounded up to the start of ticket 7 (7 * 256). IDs go on from here,
--                       and `ordered` takes that ticket's slot, which no earlier ticket holds any longer.
--
-- KEYS[1]   the namespace's clock, a hash in format 2. Format 1 has no slot, and is kept until Redis next loses state.
--             identity         epoch/time/shard/sequence/partition/host bits/reserved shards@host number
--             replid, runid    the server that last wrote it
--             lane, slot, slotFrom, earlier    the shard of `ordered`, when its slot begins, and the last eight
--             time, clock      the last TIME, and a clock that never goes back, in Unix ms
--             floor, token     the time from which IDs may be granted; while that is unknown, a token
--             <stream>:tick, <stream>:position    the next free one of ordered, ticket, timestamp19 or timestamp17
--           Other scripts keep these in it:
--             lastHost         who has the last host number: redis, a ledger, or sql after `idgen sql` with no ledger
--             pin:*            each tag's ledger; with no database, also its patterns, prefixes and offsets
-- ARGV[1]   identity: the caller's layout, and its number for this host
-- ARGV[2]   the stream's name
-- ARGV[3]   positions in a tick
-- ARGV[4]   positions wanted; 0 only looks
-- ARGV[5]   a random number below ARGV[3]
-- ARGV[6]   wall, in Unix ms
-- ARGV[7]   seen, or 0
-- ARGV[8]   the time that the caller's IDs have reached on any host, or 0
-- These may be left out together:
-- ARGV[9]   'skipInfo' to go without INFO, else ''
-- ARGV[10]  the token of a 'doubt' reply, else ''
-- ARGV[11]  ms in a tick (1)
-- ARGV[12]  how many past ticks may still be granted (0)
-- ARGV[13]  how many ms before its start a tick may be granted, negative for after (3)
-- These come with a token:
-- ARGV[14]  expected, or 0
-- ARGV[15]  the lane to take if none is stored
-- ARGV[16]  ms between tickets
-- ARGV[17]  the first of the slots that tickets go round
-- ARGV[18]  how many those are
-- ARGV[19]  the spare slot. It is never a ticket's, and those below it are reserved.
--
-- Replies:
--   { granted, waitMs, tick, position, lane, now, clock, floor, slot }, where slot 0 stands for the spare slot.
--                              A look adds the replication ID.
--   { 'doubt', token }         ask again with the token, and with a new reading of the wall clock
--   { 'behind', now }          the state is in doubt, and the caller's clock is too far ahead to wait for
--   { 'leap', now }            this clock leapt forward, and the caller's did not
--   { 'info', why }            this server cannot show a restart
--   { 'time', why }            it does not tell the time
--   { 'format', stored }, { 'identity', stored }
--   the error READONLY from a replica, even one that takes writes

-- State in format 1 has no slot. It keeps that format until it is in doubt, so that its release can go on using it.
local FORMAT = '2'
local AHEAD_MS, FENCE_MS, MAX_WAIT_MS, MAX_LEAP_MS, POLL_MS, JITTER_MS = 3, 250, 10000, 86400000, 10, 2

-- `text + 0` reads a number in half the time of tonumber.
local call, find, max, min, floorOf = redis.call, string.find, math.max, math.min, math.floor
local key, argv = KEYS[1], ARGV
local identity, tickField, positionField = argv[1], argv[2] .. ':tick', argv[2] .. ':position'
local perTick, wanted, random = argv[3] + 0, argv[4] + 0, argv[5] + 0
local wall, seen, reached = argv[6] + 0, argv[7] + 0, argv[8] + 0
local tickMs, backlog, leadMs = 1, 0, AHEAD_MS
if argv[11] then tickMs, backlog, leadMs = argv[11] + 0, argv[12] + 0, argv[13] + 0 end

local time = redis.pcall('TIME')
if not time[1] then return { 'time', time.err } end
local now = time[1] * 1000 + floorOf(time[2] / 1000)

-- The replication ID changes with every restart and promotion, which is when writes can be lost.
local replid, info
if argv[9] ~= 'skipInfo' then
  info = redis.pcall('INFO', 'replication')
  if type(info) ~= 'string' then return { 'info', info.err } end
  if not find(info, 'role:master', 1, true) then
    if find(info, 'role:', 1, true) then return { err = 'READONLY it is a replica' } end
    return { 'info', 'INFO has no replication section' }
  end
  local _, at = find(info, 'master_replid:', 1, true)
  if not at then return { 'info', 'INFO shows no master_replid' } end
  replid = string.sub(info, at + 1, at + 40)
  if replid == '0000000000000000000000000000000000000000' then return { 'info', 'its master_replid is all zeros' } end
end

local state = call('HMGET', key, 'format', 'identity', 'replid', 'lane', 'floor', 'clock', 'time', tickField,
  positionField, 'slot', 'slotFrom')
if state[1] then
  if state[1] ~= FORMAT and state[1] ~= '1' then return { 'format', state[1] } end
  if state[2] ~= identity then return { 'identity', state[2] } end
end
-- Format 1 leaves lane 0 out. New state has no lane until it has a floor.
local lane = state[4] and state[4] + 0 or (state[1] == '1' and 0)
local floor, storedClock, storedTime = tonumber(state[5]), (state[6] or 0) + 0, (state[7] or now) + 0
local storedTick, position = (state[8] or 0) + 0, (state[9] or 0) + 0
local slot, slotFrom = (state[10] or 0) + 0, (state[11] or 0) + 0
local tick = storedTick

if now - max(storedClock, seen, wall) > MAX_LEAP_MS then return { 'leap', now } end
if now < storedTime and now >= storedTime - JITTER_MS then now = storedTime end
local clock = max(storedClock, now, seen, reached - AHEAD_MS)

local moved, isOtherProcess = replid and replid ~= state[3], false
if moved then
  local server = redis.pcall('INFO', 'server')
  local runid = type(server) == 'string' and string.match(server, 'run_id:(%x+)')
  if not runid then return { 'info', 'INFO shows no run_id' } end
  local storedRunid = call('HGET', key, 'runid')
  isOtherProcess = storedRunid and storedRunid ~= runid
  -- The ID also changes when a primary gets its first replica. One that has not been a replica itself has lost nothing.
  -- It keeps its slot: a new one could be the slot that a copy of this state takes at the same time.
  if storedRunid == runid and find(info, 'master_replid2:0000000000000000', 1, true) then moved = false end
  call('HSET', key, 'replid', replid, 'runid', runid)
end

-- The state may be stale, so grant nothing until a safe time to resume is known. A new history begins.
if not state[1] or moved or (floor and seen > storedClock) then
  -- The histories before this one may still be serving. Remember the slot and lane of the last eight.
  if floor then
    local earlier = (call('HGET', key, 'earlier') or '') .. string.format('%05d/%d ', slot, lane)
    call('HSET', key, 'earlier', string.sub(earlier, -64))
  end
  if lane then
    -- The other lane parts this process from the last for every strategy.
    if isOtherProcess then lane = 1 - lane end
    call('HSET', key, 'lane', lane)
  end
  local token = time[1] .. '.' .. time[2] .. '.' .. argv[6] .. '.' .. argv[5]
  call('HSET', key, 'format', FORMAT, 'identity', identity, 'floor', '', 'token', token)
  floor = nil
end

if not floor then
  call('HSET', key, 'clock', clock)
  -- A command can be delayed or resent. The token proves that this wall clock was read after the loss.
  local token = call('HGET', key, 'token')
  if argv[10] ~= token then return { 'doubt', token } end
  clock = max(clock, argv[14] + 0)
  if wall - clock > MAX_WAIT_MS then return { 'behind', now } end
  floor = max(clock, wall) + FENCE_MS
  lane, slot, slotFrom = lane or argv[15] + 0, 0, 0

  -- `ordered` takes the slot of the next ticket. Without INFO it stays in the spare slot, because a snapshot could
  -- come back unnoticed, with a slot that has since gone to a ticket.
  local ticketMs, firstSlot, slots, spare = argv[16] + 0, argv[17] + 0, argv[18] + 0, argv[19] + 0
  local earlier = call('HGET', key, 'earlier') or ''
  local function isFree(candidate) return not find(earlier, string.format('%05d/%d', candidate, lane), 1, true) end
  local first = math.ceil(floor / ticketMs)
  for ticket = first, replid and first + slots - 1 or 0 do
    local candidate = firstSlot + ticket % slots
    if candidate > spare and isFree(candidate) then
      slot, slotFrom = candidate, ticket * ticketMs
      break
    end
  end
  -- Where tickets are far apart, the spare slot serves until then. An app that is booting can wait longer.
  if slotFrom - floor <= (seen == 0 and 2048 or 512) or not isFree(0) then floor = max(floor, slotFrom) end
  call('HSET', key, 'format', FORMAT, 'floor', floor, 'lane', lane, 'slot', slot, 'slotFrom', slotFrom)
end

-- Apps that boot on a new history wait in line for its first tickets, so those are not held back for others.
if leadMs < 0 and clock < floor + 1000 then leadMs = 0 end

-- While TIME is behind the clock, the clock moves only as far as callers need and no faster than time passes.
-- Nothing stops, and TIME catches up.
local firstTick = math.ceil(floor / tickMs)
local needed = max(tick, firstTick) * tickMs - min(leadMs, 0)
clock = max(clock, min(needed, storedClock + min(now - storedTime, POLL_MS)))

-- The random start and the small random skip keep the low bits even, whatever the pattern of calls.
firstTick = max(firstTick, floorOf(max(clock, reached) / tickMs) - backlog)
if tick < firstTick then
  tick, position = firstTick, random
else
  position = position + random % (2 + floorOf(perTick / 512))
  if position >= perTick then tick, position = tick + 1, 0 end
end

local free = (floorOf((clock + leadMs) / tickMs) - tick + 1) * perTick - position
local granted = max(0, min(wanted, free))
local waitMs = max(0, tick * tickMs - leadMs - clock)
if clock > now then waitMs = min(waitMs, POLL_MS) end

local nextTick, nextPosition = tick + floorOf((position + granted) / perTick), (position + granted) % perTick
if granted == 0 then
  call('HSET', key, 'clock', clock, 'time', now)
elseif clock == storedClock and now == storedTime and nextTick == storedTick then
  call('HSET', key, positionField, nextPosition)
else
  call('HSET', key, 'clock', clock, 'time', now, tickField, nextTick, positionField, nextPosition)
end
if argv[2] == 'ordered' and tick < slotFrom then slot = 0 end
return { granted, waitMs, tick, position, lane, now, clock, floor, slot, wanted == 0 and replid or nil }
