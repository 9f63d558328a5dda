-- A counter that cannot outrun the clock. It serves `ordered`, `timestamp` and `snowflake`.
--
-- Time is cut into ticks, and each tick of a stream has a fixed number of positions. No position is granted twice,
-- and none lies more than a few ms ahead of the clock. So when the state is in doubt, it is safe to go on from a
-- little after the latest time that anyone knows. The script never waits: it tells the caller how long to.
--
-- KEYS[1]   the namespace's clock, a hash (docs/production.md lists its fields)
-- ARGV[1]   identity: the caller's layout, and its number for this host
-- ARGV[2]   the stream's name
-- ARGV[3]   positions in a tick
-- ARGV[4]   positions wanted; 0 only looks
-- ARGV[5]   a random number below ARGV[3]
-- ARGV[6]   the caller's wall clock, in Unix ms
-- ARGV[7]   the latest clock that this host has told the caller, or 0
-- ARGV[8]   the time that the caller's IDs have reached on any host, or 0
-- The rest may be left out together:
-- ARGV[9]   'skipInfo' to go without INFO, else ''
-- ARGV[10]  the token of a 'doubt' reply, else ''
-- ARGV[11]  ms in a tick (1)
-- ARGV[12]  how many past ticks may still be granted (0)
-- ARGV[13]  how many ms before its start a tick may be granted, negative for after (3)
--
-- Replies:
--   { granted, waitMs, tick, position, lane, now, clock, floor }
--   { 'doubt', token }         ask again with the token, and with a new reading of the wall clock
--   { 'behind', now }          the state is in doubt, and the caller's clock is too far ahead to wait for
--   { 'leap', now }            this clock leapt forward, and the caller's did not
--   { 'format', stored }, { 'identity', stored }, { 'info', error }
--   the error READONLY from a replica, even one that takes writes

local FORMAT = '1'
local AHEAD_MS, FENCE_MS, MAX_WAIT_MS, MAX_LEAP_MS, POLL_MS, JITTER_MS = 3, 250, 10000, 86400000, 10, 2

-- `text + 0` reads a number in half the time of tonumber.
local call, max, min, floorOf = redis.call, math.max, math.min, math.floor
local key, argv = KEYS[1], ARGV
local identity, tickField, positionField = argv[1], argv[2] .. ':tick', argv[2] .. ':position'
local perTick, wanted, random = argv[3] + 0, argv[4] + 0, argv[5] + 0
local wall, seen, reached = argv[6] + 0, argv[7] + 0, argv[8] + 0
local tickMs, backlog, leadMs = 1, 0, AHEAD_MS
if argv[11] then tickMs, backlog, leadMs = argv[11] + 0, argv[12] + 0, argv[13] + 0 end

-- The replication ID changes with every restart and promotion, which is when writes can be lost.
local replid
if argv[9] ~= 'skipInfo' then
  local info = redis.pcall('INFO', 'replication')
  if type(info) ~= 'string' then return { 'info', info.err } end
  if not string.find(info, 'role:master', 1, true) then return redis.error_reply('READONLY it is a replica') end
  local _, at = string.find(info, 'master_replid:', 1, true)
  if not at then return { 'info', 'INFO shows no master_replid' } end
  replid = string.sub(info, at + 1, at + 40)
end

local time = call('TIME')
local now = time[1] * 1000 + floorOf(time[2] / 1000)
local state =
  call('HMGET', key, 'format', 'identity', 'replid', 'lane', 'floor', 'clock', 'time', tickField, positionField)
if state[1] then
  if state[1] ~= FORMAT then return { 'format', state[1] } end
  if state[2] ~= identity then return { 'identity', state[2] } end
end
local lane, floor = (state[4] or 0) + 0, tonumber(state[5])
local storedClock, storedTime = (state[6] or 0) + 0, (state[7] or now) + 0
local storedTick, position = (state[8] or 0) + 0, (state[9] or 0) + 0
local tick = storedTick

if now - max(storedClock, seen, wall) > MAX_LEAP_MS then return { 'leap', now } end
if now < storedTime and now >= storedTime - JITTER_MS then now = storedTime end
local clock = max(storedClock, now, seen, reached - AHEAD_MS)

-- Doubt takes the floor away. Nothing is granted until there is a new one.
local moved = replid and replid ~= state[3]
if not state[1] or moved or (floor and seen > storedClock) then
  if moved then
    -- Another process has this state now, and the old one may still be serving: keep out of its shards.
    local runid = string.match(call('INFO', 'server'), 'run_id:(%x+)')
    local storedRunid = call('HGET', key, 'runid')
    if storedRunid and storedRunid ~= runid then lane = 1 - lane end
    call('HSET', key, 'replid', replid, 'runid', runid, 'lane', lane)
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
  if wall - clock > MAX_WAIT_MS then return { 'behind', now } end
  floor = max(clock, wall) + FENCE_MS
  call('HSET', key, 'floor', floor)
end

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
return { granted, waitMs, tick, position, lane, now, clock, floor }
