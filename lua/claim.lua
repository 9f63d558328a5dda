-- Remembers who has the last host number, a Redis or a ledger, so that two cannot have it unnoticed.
--
-- KEYS[1]  the namespace's clock, a hash
-- ARGV[1]  'redis', or 'ledger' and that ledger's name
--
-- Reply: { the holder, who is the caller if there was none }

local holder = redis.call('HGET', KEYS[1], 'lastHost')
if not holder then redis.call('HSET', KEYS[1], 'lastHost', ARGV[1]) end
return { holder or ARGV[1] }
