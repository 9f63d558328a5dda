-- Reads a field of the namespace's clock key, and replaces it if it still holds what the caller expects.
-- Such fields hold what the apps of a namespace must agree on, such as which ledger a tag counts in.
--
-- KEYS[1]  the namespace's clock, a hash
-- ARGV[1]  the field
-- ARGV[2], ARGV[3]  may be left out: the expected value ('' for none), and the new one
--
-- Reply: { the field's value now, or '' }

local stored = redis.call('HGET', KEYS[1], ARGV[1]) or ''
if stored ~= ARGV[2] then return { stored } end
redis.call('HSET', KEYS[1], ARGV[1], ARGV[3])
return { ARGV[3] }
