-- The plain design that this package is measured against: one call per ID, and no defence against faults.
--
-- KEYS[1]  the tag's key prefix; give it a {hash tag} on Cluster
-- ARGV[1]  the shard
-- Replies  { Unix ms, sequence }. A sequence above 1023 means that this millisecond is full.
local time = redis.call('TIME')
local ms = time[1] * 1000 + math.floor(time[2] / 1000)
local key = KEYS[1] .. ':' .. ARGV[1] .. ':' .. ms
local count = redis.call('INCRBY', key, 1)
if count == 1 then
  redis.call('PEXPIRE', key, 5)
end
return { ms, count - 1 }
