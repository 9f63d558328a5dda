-- Reads a pin, and replaces it if it still holds what the caller expects.
-- A pin is text that the apps of a namespace must agree on, such as which ledger a tag counts in.
--
-- KEYS[1]  the namespace's clock, a hash
-- ARGV[1]  the pin's name
-- ARGV[2], ARGV[3]  may be left out: the expected value ('' for none), and the new one
--
-- Reply: { the pin's value now, or '' }

local field = 'pin:' .. ARGV[1]
local stored = redis.call('HGET', KEYS[1], field) or ''
if stored ~= ARGV[2] then return { stored } end
redis.call('HSET', KEYS[1], field, ARGV[3])
return { ARGV[3] }
