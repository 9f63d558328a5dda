-- Put before another script by a boot that may yet be refused, and by `idgen doctor`: it replies as ever, and writes nothing.
--
-- KEYS, ARGV and replies are those of the script that follows.

local READS = { INFO = true, TIME = true, HGET = true, HMGET = true }

local function onlyReads(call)
  return function(command, ...)
    -- The token of a doubt was not stored, so the caller's is taken for it.
    if command == 'HGET' and select(2, ...) == 'token' then return ARGV[10] end
    if READS[command] then return call(command, ...) end
  end
end

local redis = { call = onlyReads(redis.call), pcall = onlyReads(redis.pcall) }
