-- Stores a verdict or a deletion marker, unless the key holds one with a higher revision.
-- KEYS: the post's key.
-- ARGV: JSON, revision timestamp, revision offset, seconds to live, and who wins between equal
--       revisions: "" for the newcomer, or "later" for the one that was decided later.
local text = redis.call('GET', KEYS[1])
if text then
  local readable, held = pcall(cjson.decode, text)
  if readable and type(held) == 'table' and type(held.revision) == 'table' then
    local lead = held.revision[1] - tonumber(ARGV[2])
    if lead == 0 then
      lead = held.revision[2] - tonumber(ARGV[3])
    end
    if lead > 0 then
      return 0
    end
    if lead == 0 and ARGV[5] == 'later'
        and (held.decided_at or '') > (cjson.decode(ARGV[1]).decided_at or '') then
      return 0
    end
  end
end
redis.call('SET', KEYS[1], ARGV[1], 'EX', ARGV[4])
return 1
