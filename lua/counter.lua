-- Hands out blocks of numbers in order. It serves `counter` and `serial`.
--
-- Redis cannot tell a lost counter from a new one, so it only hands out what a ledger has reserved. When its state may
-- be stale, it drops its block and takes a new token. A block is accepted only with the current token, so it was
-- reserved after the loss. Each block carries its ledger's name, so no app draws numbers that its own ledger lacks.
-- Numbers are decimal text, and are split in two for arithmetic: a Lua number holds only 53 bits.
--
-- KEYS      counters of one tag, each a hash (docs/production.md lists the fields). Only 'take' has more than one.
-- ARGV[1]   'take'     give numbers from the block at hand. It creates no key, so a proxy cannot misplace one.
--           'fill'     the same, but get a block if there is none
--           'release'  the caller has given up fetching
--           'raise'    hand out nothing up to the caller's highest number
-- ARGV[2]   start
-- ARGV[3]   step, at most 1,000,000
-- ARGV[4]   the names of the caller's ledger, 15 digits each with spaces between, or '' for `ledger: 'redis'`
-- ARGV[5]   the period as digits (20270102), '0' if the caller has yet to learn it, '' for a counter without periods
-- ARGV[6]   the Unix ms until which the caller's idea of the present holds, or '' if it does not ask for the present
-- ARGV[7]   'skipInfo' to go without INFO, else ''
-- ARGV[8]   the lowest number that the caller accepts, else ''
-- ARGV[9]   a number that the ledger's row is known to have reached, else ''
-- ARGV[10]  two numbers for each key, with spaces between all: how many are wanted, at most 1,000,000,000 (with 0,
--           nothing is taken); and the highest number that the caller knows to be in use, or 0
-- Then for 'fill' and 'release':
-- ARGV[11]  the caller's name
-- ARGV[12]  ms for which a fetch is left to another caller
-- ARGV[13]  ms after which the key expires, or 0
-- ARGV[14..16]  may be left out: the token of a 'fetch' reply, and a block above ARGV[15] and up to ARGV[16]
--
-- Reply: { 'info', error }, the error READONLY from a replica, or { lines } with one of these for each key:
--   <granted> <first> <limit>
--   empty <last>             there are no numbers at hand
--   fetch <last> <token>     reserve a block, and send it with the token
--   wait                     another caller is fetching
--   period <now> <stored>    work out the present anew
--   unbacked <limit>         no ledger has vouched for the block: check the row, and ask again with ARGV[9]
--   foreign <name>           the counter belongs to a ledger of another name
--   format <stored>, damaged

local FORMAT, SPLIT = '1', 1e9
-- The limit of a block under `ledger: 'redis'`, and the steps that such a counter skips when it may be stale.
local ENDLESS, GAP = '10000000000000000000', 10000
-- What is left of a past period's block is kept for backdated calls, in one of this many fields.
-- With 67, no two days of neighbouring months share a field.
local PAST_FIELDS = 67

local call, find, sub, tonumber = redis.call, string.find, string.sub, tonumber
local keys, argv, format = KEYS, ARGV, string.format
local action, start, step, ledgers, period = argv[1], argv[2], argv[3] + 0, argv[4], argv[5]
local untilMs, atLeast, knownHigh, caller = tonumber(argv[6]), argv[8], argv[9], argv[11]
local rule = start .. '+' .. argv[3]

local function split(number)
  if #number <= 9 then return 0, number + 0 end
  return sub(number, 1, -10) + 0, sub(number, -9) + 0
end

-- Exact below 2^53, and right in sign beyond.
local function minus(a, b)
  if #a <= 9 and #b <= 9 then return a - b end
  local aHigh, aLow = split(a)
  local bHigh, bLow = split(b)
  return (aHigh - bHigh) * SPLIT + (aLow - bLow)
end

local function plus(number, amount)
  if #number < 9 and amount < 1e9 then return format('%d', number + amount) end
  local high, low = split(number)
  low = low + amount
  local rest = low % SPLIT
  high = high + (low - rest) / SPLIT
  return high > 0 and format('%d%09d', high, rest) or format('%d', rest)
end

local function remainder(number)
  local high, low = split(number)
  return ((high % step) * (SPLIT % step) + low) % step
end

local function isNumber(text)
  return #text <= 20 and find(text, '^%d+$')
end

local function readClock()
  local time = call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000), time[1] .. '.' .. time[2]
end

-- The replication ID changes with every restart and promotion, which is when writes can be lost.
local replid
if argv[7] ~= 'skipInfo' then
  local info = redis.pcall('INFO', 'replication')
  if type(info) ~= 'string' then return { 'info', info.err } end
  if not find(info, 'role:master', 1, true) then return redis.error_reply('READONLY it is a replica') end
  local _, at = find(info, 'master_replid:', 1, true)
  if not at then return { 'info', 'INFO shows no master_replid' } end
  replid = sub(info, at + 1, at + 40)
end
local now = untilMs and readClock()

-- Gives the reply and the new last number, or nothing if the block is used up.
local function draw(last, limit, lastRule, wanted)
  local first
  -- After a jump, or a change of start or step, go on at the next number of the form start + n * step.
  if lastRule == rule then
    first = plus(last, step)
  elseif minus(start, last) > 0 then
    first, last = start, plus(start, -1)
  else
    first = plus(last, step - (remainder(last) - remainder(start)) % step)
  end
  if atLeast ~= '' and minus(atLeast, last) > 0 then first = atLeast end
  local room = minus(limit, first)
  if room < 0 then return end
  if wanted == '0' or wanted == '1' then return wanted .. ' ' .. first .. ' ' .. limit, wanted == '1' and first end
  local granted = math.min(wanted + 0, math.floor(room / step) + 1)
  return format('%d %s %s', granted, first, limit), plus(first, (granted - 1) * step)
end

local function pastField(label)
  return 'past:' .. label % PAST_FIELDS
end

local function keepPast(key, label, last, limit, lastRule)
  call('HSET', key, pastField(label), table.concat({ replid or '', label, last, limit, lastRule or '' }, ' '))
end

-- A period other than the key's own. Where nothing is left of its block, the caller turns to the ledger.
local function servePast(key, wanted, seen)
  local kept = period ~= '' and call('HGET', key, pastField(period)) or ''
  local keptBy, label, last, limit, lastRule = string.match(kept, '^(%w*) (%d+) (%d+) (%d+) (%S*)$')
  if label ~= period or keptBy ~= replid then return 'empty 0' end
  if minus(seen, last) > 0 then
    keepPast(key, period, action == 'raise' and seen or limit, limit, '')
    return 'empty ' .. seen
  end
  local reply, newLast
  if action == 'take' then reply, newLast = draw(last, limit, lastRule, wanted) end
  if newLast then keepPast(key, period, newLast, limit, rule) end
  return reply or 'empty ' .. last
end

-- Leaves the counter with no numbers above `last`. The new token refuses any block that is on its way.
local function dropBlock(key, last)
  local _, moment = readClock()
  call('HSET', key, 'format', FORMAT, 'replid', replid or '', 'period', period, 'last', last, 'limit', last,
    'rule', '', 'ledger', sub(ledgers, 1, 15), 'token', moment .. '.' .. (caller or last), 'fetcher', '')
end

-- One caller fetches, so that racing callers leave no gaps. Another takes over if it is not back in time.
local function nameFetcher(key, last)
  local at, fetch = readClock(), call('HMGET', key, 'token', 'fetcher', 'fetchedAt')
  if not fetch[1] then return 'damaged' end
  local isOthers = (fetch[2] or '') ~= '' and fetch[2] ~= caller
  if isOthers and math.abs(at - (tonumber(fetch[3]) or 0)) < argv[12] + 0 then return 'wait' end
  call('HSET', key, 'fetcher', caller, 'fetchedAt', at)
  return 'fetch ' .. last .. ' ' .. fetch[1]
end

local function serve(key, wanted, seen)
  local state = redis.pcall('HMGET', key, 'format', 'replid', 'period', 'last', 'limit', 'rule', 'ledger', 'backed')
  -- Any other error concerns all keys. The second call raises it.
  if state.err then return find(state.err, 'WRONGTYPE', 1, true) and 'damaged' or call('HMGET', key, 'format') end
  if state[1] and state[1] ~= FORMAT then return isNumber(state[1]) and 'format ' .. state[1] or 'damaged' end
  local storedPeriod, last, limit = state[3] or period, state[4] or '0', state[5] or '0'
  local lastRule, owner = state[6], state[7] or ''
  local isBacked = state[8] == storedPeriod .. ' ' .. limit
  if not isNumber(last) or not (isBacked or isNumber(limit)) then return 'damaged' end
  if storedPeriod ~= period and (period == '' or not isNumber(storedPeriod)) then return 'damaged' end

  -- The period never goes back, whatever the clock does.
  if now and (now >= untilMs or (storedPeriod ~= period and storedPeriod + 0 > period + 0)) then
    return format('period %.0f %s', now, state[3] or '0')
  end
  -- An app without a ledger may use up a block that a ledger backs, and no more.
  if owner ~= '' and owner ~= ledgers and not find(ledgers, owner, 1, true) then
    if not isNumber(owner) then return 'damaged' end
    if ledgers ~= '' or action ~= 'take' then return 'foreign ' .. owner end
  end
  if action == 'release' then
    if call('HGET', key, 'fetcher') == caller then call('HSET', key, 'fetcher', '') end
    return 'empty ' .. last
  end

  local isCurrent = state[1] and (not replid or replid == state[2])
  if storedPeriod ~= period then
    if action ~= 'fill' then return servePast(key, wanted, seen) end
    if isCurrent and isBacked and last ~= limit then keepPast(key, storedPeriod, last, limit, lastRule) end
    last, isCurrent = '0', false
  elseif limit == ENDLESS and ledgers ~= '' then
    -- A ledger takes over from `ledger: 'redis'`.
    if not isCurrent then last = plus(last, GAP * step) end
    isCurrent = false
  end
  local callerKnowsMore = seen ~= last and minus(seen, last) > 0
  if callerKnowsMore then last = seen end

  if action == 'raise' then
    -- A new key would make the caller's period the present one, which it may not be.
    if not state[1] and (period ~= '' or not callerKnowsMore) then return 'empty ' .. last end
    if not isCurrent or (callerKnowsMore and minus(last, limit) >= 0) then
      dropBlock(key, last)
    elseif callerKnowsMore then
      call('HSET', key, 'last', last, 'rule', '')
    end
    return 'empty ' .. last
  end
  if not isCurrent or callerKnowsMore then
    if action == 'take' then return 'empty ' .. last end
    dropBlock(key, last)
    if argv[13] ~= '0' then call('PEXPIRE', key, argv[13]) end
    limit, lastRule = last, ''
  end

  -- A block that is resent, or that a later one has overtaken, lies below the limit.
  local installs = argv[14] and argv[14] == call('HGET', key, 'token') and minus(argv[15], limit) >= 0
  if installs then
    if argv[15] ~= limit then last, lastRule = argv[15], '' end
    limit = argv[16]
    call('HSET', key, 'last', last, 'limit', limit, 'rule', lastRule or '', 'fetcher', '')
  end
  if ledgers ~= '' and (installs or (not isBacked and last ~= limit)) then
    if not installs and (knownHigh == '' or minus(knownHigh, limit) < 0) then return 'unbacked ' .. limit end
    call('HSET', key, 'ledger', sub(ledgers, 1, 15), 'backed', period .. ' ' .. limit)
  end

  local reply, newLast = draw(last, limit, lastRule, wanted)
  if newLast and lastRule == rule then
    call('HSET', key, 'last', newLast)
  elseif newLast then
    call('HSET', key, 'last', newLast, 'rule', rule)
  end
  return reply or (action == 'take' and 'empty ' .. last) or nameFetcher(key, last)
end

local lines = {}
for wanted, seen in string.gmatch(argv[10], '(%d+) (%d+)') do
  lines[#lines + 1] = serve(keys[#lines + 1], wanted, seen)
end
return { table.concat(lines, '\n') }
