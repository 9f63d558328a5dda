-- Remembers settings that would repeat IDs if they changed, and reports the first that has.
--
-- KEYS[1]  the namespace's clock, a hash
-- ARGV     pairs of a setting's name and its value
--
-- Replies: {} when all agree, else { name, stored value }

for i = 1, #ARGV, 2 do
  local field = 'pin:' .. ARGV[i]
  local stored = redis.call('HGET', KEYS[1], field)
  if not stored then
    redis.call('HSET', KEYS[1], field, ARGV[i + 1])
  elseif stored ~= ARGV[i + 1] then
    return { ARGV[i], stored }
  end
end
return {}
