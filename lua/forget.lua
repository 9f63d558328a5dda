-- Erases what Redis knows of one counter, for `forget`. The least ACL has neither command.
--
-- KEYS[1]  the key of lua/counter.lua, or of lua/mark.lua
-- ARGV[1]  for the marks: the scope as JSON
--
-- Reply: {}

if ARGV[1] then redis.call('HDEL', KEYS[1], ARGV[1]) else redis.call('DEL', KEYS[1]) end
return {}
