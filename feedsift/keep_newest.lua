-- Stores a verdict or a deletion marker, unless the key holds one with a higher revision.
-- KEYS: the post's key. ARGV: JSON, revision timestamp, revision offset, seconds to live.
local held = redis.call('GET', KEYS[1])
if held then
  local readable, record = pcall(cjson.decode, held)
  if readable and type(record) == 'table' and type(record.revision) == 'table' then
    local timestamp, offset = tonumber(ARGV[2]), tonumber(ARGV[3])
    local held_timestamp, held_offset = record.revision[1], record.revision[2]
    if held_timestamp > timestamp or (held_timestamp == timestamp and held_offset > offset) then
      return 0
    end
  end
end
redis.call('SET', KEYS[1], ARGV[1], 'EX', ARGV[4])
return 1
