-- Raises and reads the high-water marks of one tag and period: for each scope, the highest number known to be in use.
--
-- A mark only tells the ledger to go on above it. One that is lost or too low skips nothing, so no INFO is needed.
-- Numbers stay decimal text: a Lua number holds only 53 bits.
--
-- KEYS[1]  a hash with a field for each scope
-- ARGV[1]  ms after which the key expires, or 0
-- ARGV[2]  a line for each scope, at most 1,000: a number that is in use or 0, a space, and the scope as JSON
--
-- Reply: { each scope's mark, or '?' for one that is damaged, with spaces between }, or { 'format', stored }

local FORMAT = '3'

local fields, numbers = { 'format' }, { FORMAT }
for number, field in string.gmatch(ARGV[2], '(%d+) ([^\n]+)') do
  local at = #fields + 1
  fields[at], numbers[at] = field, number
end

local marks = redis.call('HMGET', KEYS[1], unpack(fields))
if marks[1] and marks[1] ~= FORMAT then return { 'format', marks[1] } end

local writes, length, raised = { 'format', FORMAT }, 2, {}
for at = 2, #fields do
  local mark, number = raised[fields[at]] or marks[at] or '0', numbers[at]
  if #mark > 19 or not string.find(mark, '^%d+$') then
    mark = '?'
  elseif #number > #mark or (#number == #mark and number > mark) then
    writes[length + 1], writes[length + 2] = fields[at], number
    mark, raised[fields[at]], length = number, number, length + 2
  end
  marks[at] = mark
end

if length > 2 then
  redis.call('HSET', KEYS[1], unpack(writes))
  if ARGV[1] ~= '0' then redis.call('PEXPIRE', KEYS[1], ARGV[1]) end
end
return { table.concat(marks, ' ', 2) }
