-- Tells `idgen doctor` what this server is, and which of the other scripts' commands it refuses. It writes nothing.
--
-- Each write is tried with a wrong argument. Redis looks at the ACL, its role and its memory before it looks at that.
--
-- KEYS[1]  a key of the namespace
--
-- Reply: { INFO server or '', the stored identity or '', then the first refusal, if any, and each refused command }

local key, reply = KEYS[1], { '', '' }

local function try(expectedError, command, ...)
  local result = redis.pcall(command, ...)
  if type(result) ~= 'table' or not result.err then return result end
  if not (expectedError and string.find(result.err, expectedError, 1, true)) then
    reply[3] = reply[3] or result.err
    table.insert(reply, command)
  end
end

-- Whether going without INFO is a fault depends on the options, so clock.lua is left to say.
local info = redis.pcall('INFO', 'server')
if type(info) == 'string' then reply[1] = info end
reply[2] = try(nil, 'HGET', key, 'identity') or ''
try(nil, 'HMGET', key, 'identity')
try(nil, 'TIME')
try('wrong number of arguments', 'HSET', key, 'field', 'value', 'field without a value')
try('an integer', 'PEXPIRE', key, 'no number')
return reply
