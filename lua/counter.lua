-- The ledger of `ledger: 'redis'`. For each key, it sets high = max(high, floor) + size, and gives the new high.
--
-- Redis can lose writes. When a counter may be stale, others may have gone past the highest number that Redis or the
-- caller knows, so it skips a gap above that number first.
-- Numbers are decimal text, and are split in two for a sum: a Lua number holds only 53 bits.
--
-- KEYS     counters, each a hash: its format, its period, its last number, and the replid that wrote it.
--          A database that takes one over sets format 3, and its own name in the field ledger.
-- ARGV[1]  'skipInfo' to go without INFO, else ''
-- ARGV[2]  the gap, below 2^52
-- ARGV[3]  ms after which a key expires, or 0
-- ARGV[4]  a line for each key: the period as digits or nothing, the floor, the size (below 2^52), and the last high
--          that the caller got or 0, with spaces between
--
-- Reply: { 'info', error }, the error READONLY from a replica, or { lines } with one of these for each key:
--   <high>
--   alone            ask for this key by itself. A proxy sends a script to the server of its first key, so a script
--                    with several keys must create none.
--   period <stored>  a later period has begun, and this one's count is gone
--   closed           a database counts for it now
--   format <stored>, damaged

local FORMAT, SPLIT = '1', 1e9
-- The field `limit` of a counter that Redis alone keeps. Any other limit ends a block that a database reserved.
local ENDLESS = '10000000000000000000'

local call, find, sub, format = redis.call, string.find, string.sub, string.format

local function isNumber(text)
  return #text <= 20 and find(text, '^%d+$')
end

local function max(a, b)
  return (#a > #b or (#a == #b and a > b)) and a or b
end

local function plus(number, amount)
  local high, low = #number > 9 and sub(number, 1, -10) + 0 or 0, sub(number, -9) + amount
  local rest = low % SPLIT
  high = high + (low - rest) / SPLIT
  return high > 0 and format('%d%09d', high, rest) or format('%d', rest)
end

-- The replication ID changes with every restart and promotion, which is when writes can be lost.
local replid
if ARGV[1] ~= 'skipInfo' then
  local info = redis.pcall('INFO', 'replication')
  if type(info) ~= 'string' then return { 'info', info.err } end
  if not find(info, 'role:master', 1, true) then return redis.error_reply('READONLY it is a replica') end
  local _, at = find(info, 'master_replid:', 1, true)
  if not at then return { 'info', 'INFO shows no master_replid' } end
  replid = sub(info, at + 1, at + 40)
end

local function reserve(key, period, floor, size, seen)
  local state = redis.pcall('HMGET', key, 'format', 'replid', 'period', 'last', 'limit', 'ledger')
  -- Any other error concerns all keys. The second call raises it.
  if state.err then return find(state.err, 'WRONGTYPE', 1, true) and 'damaged' or call('HMGET', key, 'format') end
  if (state[6] or '') ~= '' then return 'closed' end
  if state[1] and state[1] ~= FORMAT then return isNumber(state[1]) and 'format ' .. state[1] or 'damaged' end
  local storedPeriod, last, limit = state[3] or period, state[4] or '0', state[5] or '0'
  if not isNumber(last) or not (limit == ENDLESS or isNumber(limit)) then return 'damaged' end
  if storedPeriod ~= period then
    if period == '' or not isNumber(storedPeriod) then return 'damaged' end
    if max(storedPeriod, period) == storedPeriod then return 'period ' .. storedPeriod end
    last, limit = '0', '0'
  end

  local isCurrent = limit == ENDLESS and (not replid or replid == state[2]) and max(last, seen) == last
  if not isCurrent then
    if #KEYS > 1 then return 'alone' end
    local known = max(max(last, seen), limit == ENDLESS and '0' or limit)
    last = known == '0' and known or plus(known, ARGV[2])
  end

  local high = plus(max(last, floor), size)
  -- With no `rule`, an app of an earlier release goes on at its next step above `last`.
  if isCurrent then
    call('HSET', key, 'last', high, 'rule', '')
  elseif high ~= '0' then
    call('HSET', key, 'format', FORMAT, 'replid', replid or '', 'period', period, 'last', high, 'limit', ENDLESS,
      'rule', '')
    if ARGV[3] ~= '0' then call('PEXPIRE', key, ARGV[3]) end
  end
  return high
end

local lines = {}
for period, floor, size, seen in string.gmatch(ARGV[4], '(%d*) (%d+) (%d+) (%d+)\n') do
  lines[#lines + 1] = reserve(KEYS[#lines + 1], period, floor, size, seen)
end
return { table.concat(lines, '\n') }
