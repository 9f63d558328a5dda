-- Hands out a block of numbers in order. It serves `counter` and `serial`.
--
-- Redis cannot tell a lost counter from a new one, so it only hands out what a ledger has reserved. On doubt it drops
-- its block and takes a new token. A block is accepted only with the current token, so it was reserved after the loss.
-- Numbers are decimal text, and are split in two for arithmetic: a Lua number holds only 53 bits.
--
-- KEYS[1]   the counter, a hash (docs/production.md lists its fields)
-- ARGV[1]   start
-- ARGV[2]   step, at most 1,000,000
-- ARGV[3]   numbers wanted, at most 1,000,000,000
-- ARGV[4]   the highest number that the caller has had in this period, or 0
-- The rest may be left out together:
-- ARGV[5]   'skipInfo' to go without INFO, else ''
-- ARGV[6]   the lowest number that the caller accepts, else ''
-- ARGV[7]   the caller's period as digits (20270102), '0' if it has yet to learn it, '' for a counter without periods
-- ARGV[8]   the Unix ms until which that period is known to last
-- ARGV[9]   the caller's name, which offers to fetch a block, else ''
-- ARGV[10]  ms for which a fetch is left to one caller
-- ARGV[11]  ms after which the key expires, or 0
-- ARGV[12..14]  may be left out: the token of a 'fetch' reply, and a block above ARGV[13] and up to ARGV[14]
--
-- Replies:
--   { granted, first }
--   { 'empty' }                ask again with a name
--   { 'fetch', token, last }   reserve a block, and ask again with it
--   { 'wait' }                 another caller is fetching
--   { 'period', now, stored }  work out the period anew
--   { 'format', stored }, { 'info', error }
--   the error READONLY from a replica, even one that takes writes

local FORMAT, SPLIT = '1', 1e9

local call, sub, tonumber = redis.call, string.sub, tonumber
local key, argv = KEYS[1], ARGV
local start, step, wanted, seen = argv[1], argv[2] + 0, argv[3] + 0, argv[4]
local atLeast, period, caller = argv[6] or '', argv[7] or '', argv[9] or ''

local function split(number)
  if #number <= 9 then return 0, number + 0 end
  return sub(number, 1, -10) + 0, sub(number, -9) + 0
end

-- Exact below 2^53, and right in sign beyond.
local function minus(a, b)
  local aHigh, aLow = split(a)
  local bHigh, bLow = split(b)
  return (aHigh - bHigh) * SPLIT + (aLow - bLow)
end

local function plus(number, amount)
  local high, low = split(number)
  high, low = high + math.floor((low + amount) / SPLIT), (low + amount) % SPLIT
  return high > 0 and string.format('%d%09d', high, low) or string.format('%d', low)
end

local function remainder(number)
  local high, low = split(number)
  return ((high % step) * (SPLIT % step) + low) % step
end

local function readClock()
  local time = call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000), time[1] .. '.' .. time[2]
end

local replid
if argv[5] ~= 'skipInfo' then
  local info = redis.pcall('INFO', 'replication')
  if type(info) ~= 'string' then return { 'info', info.err } end
  if not string.find(info, 'role:master', 1, true) then return redis.error_reply('READONLY it is a replica') end
  local _, at = string.find(info, 'master_replid:', 1, true)
  replid = sub(info, at + 1, at + 40)
end

local state = call('HMGET', key, 'format', 'replid', 'period', 'last', 'limit', 'rule')
if state[1] and state[1] ~= FORMAT then return { 'format', state[1] } end
local last, limit, storedRule = state[4] or '0', state[5] or '0', state[6]

-- The period never goes back, whatever the clock does.
if period ~= '' then
  local now, storedPeriod = readClock(), state[3] or '0'
  if now >= tonumber(argv[8]) or tonumber(storedPeriod) > tonumber(period) then
    return { 'period', now, storedPeriod }
  end
  if storedPeriod ~= period then last = '0' end
end

local callerKnowsMore = seen ~= last and minus(seen, last) > 0
if not state[1] or state[3] ~= period or (replid and replid ~= state[2]) or callerKnowsMore then
  if caller == '' then return { 'empty' } end
  if callerKnowsMore then last = seen end
  limit, storedRule = last, ''
  local _, moment = readClock()
  call('HSET', key, 'format', FORMAT, 'replid', replid or '', 'period', period, 'last', last, 'limit', limit,
    'rule', '', 'token', moment .. '.' .. caller, 'fetcher', '')
  if argv[11] ~= '0' then call('PEXPIRE', key, argv[11]) end
end

-- A block that is resent, or that a later one has overtaken, lies below the limit.
if argv[12] and argv[12] == call('HGET', key, 'token') and minus(argv[13], limit) >= 0 then
  if argv[13] ~= limit then last, storedRule = argv[13], '' end
  limit = argv[14]
  call('HSET', key, 'last', last, 'limit', limit, 'rule', storedRule, 'fetcher', '')
end

-- After a jump, or a change of start or step, go on at the next number of the form start + n * step.
local rule = start .. '+' .. argv[2]
local first
if rule == storedRule then
  first = plus(last, step)
elseif minus(start, last) > 0 then
  first, last = start, plus(start, -1)
else
  first = plus(last, step - (remainder(last) - remainder(start)) % step)
end
if atLeast ~= '' and minus(atLeast, last) > 0 then first = atLeast end

local granted = math.min(wanted, math.floor(minus(limit, first) / step) + 1)
if granted > 0 then
  last = granted == 1 and first or plus(first, (granted - 1) * step)
  if rule == storedRule then call('HSET', key, 'last', last) else call('HSET', key, 'last', last, 'rule', rule) end
  return { granted, first }
end

-- One caller fetches, so that racing callers leave no gaps. Another takes over if it is not back in time.
if caller == '' then return { 'empty' } end
local now = readClock()
local fetch = call('HMGET', key, 'token', 'fetcher', 'fetchedAt')
if fetch[2] ~= '' and fetch[2] ~= caller and math.abs(now - fetch[3]) < tonumber(argv[10]) then return { 'wait' } end
call('HSET', key, 'fetcher', caller, 'fetchedAt', now)
return { 'fetch', fetch[1], state[3] == period and state[4] or '0' }
