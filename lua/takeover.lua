-- Tells a database's ledger how far a counter's key has come, so that it goes on above that.
--
-- A key that `ledger: 'redis'` counts in is closed, so that no app goes on there. A key that holds a block, which an
-- earlier release reserved in the database, is left as it is: apps of that release may still draw from it.
--
-- KEYS[1]  the key of lua/counter.lua
-- ARGV[1]  the period as digits, or ''
-- ARGV[2]  the ledger's name
-- ARGV[3]  'close' to close the key whatever it holds, even if it is missing, else ''
--
-- Reply: { the highest number that may be in use, 'stale' if Redis may have lost higher ones or else '' },
--        { 'format', stored } or { 'damaged' }

local OPEN, CLOSED, ENDLESS = '1', '3', '10000000000000000000'

local state = redis.pcall('HMGET', KEYS[1], 'format', 'replid', 'period', 'last', 'limit', 'stale')
-- The second call raises any other error.
if state.err then
  return string.find(state.err, 'WRONGTYPE', 1, true) and { 'damaged' } or redis.call('HMGET', KEYS[1], 'format')
end
local format, replid, period, last, limit, stale = unpack(state)
if format and format ~= OPEN and format ~= CLOSED then return { 'format', format } end

local high = (limit == ENDLESS and last or limit) or '0'
if #high > 20 or not string.find(high, '^%d+$') then return { 'damaged' } end

if format ~= CLOSED and (limit == ENDLESS or ARGV[3] == 'close') then
  local info = limit == ENDLESS and redis.pcall('INFO', 'replication')
  local current = type(info) == 'string' and string.match(info, 'master_replid:(%w+)')
  stale = current and (replid or '') ~= '' and replid ~= current and 'stale' or ''
  redis.call('HSET', KEYS[1], 'format', CLOSED, 'ledger', ARGV[2], 'stale', stale)
end
return { period == ARGV[1] and high or '0', stale or '' }
