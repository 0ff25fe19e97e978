-- Stores a verdict or a deletion marker, unless the key holds a newer one, and indexes it.
-- `_Call` in store.py names the keys and arguments, and packing.py describes the packed form.
-- Returns one of these:
--   {'stored', its sequence}, and if it replaced an accusation, that one's action, label, subreddit
--   {'older'}
--   {'decision', the decision}, if that is not the one in ARGV
--   {'author', the time at which the author's account was deleted}, if the post is older than that
local field, id, author, text, given_sequence, decided_second, expected, seconds_left, shard, mode,
  ttl, expired, expired_second, allowed_ttl, allowed_expired = unpack(ARGV)
given_sequence, decided_second = tonumber(given_sequence), tonumber(decided_second)
-- Each write checks so many remembered revisions, so about one in that many is an expired one.
local CHECKED_REVISIONS = 8

local decision = redis.call('GET', KEYS[2]) or ''
if decision ~= expected then
  return {'decision', decision}
end

local function queues_of(subreddit)
  return subreddit == '' and {'queue'} or {'queue', 'queue:' .. subreddit}
end

-- Every index is a sorted set that is ordered by its members' text.
local function entries_of(verdict)
  local entries = {}
  if verdict.deleted then
    return entries
  end
  if verdict.is_packed then
    local by_time = verdict.decided_at .. ' ' .. id
    for kind, name in pairs(verdict.names) do
      if name ~= '' then entries['allowed:' .. kind .. ':' .. name] = by_time end
    end
    entries['allowed'] = by_time
    return entries
  end
  local subreddit = verdict.post.subreddit == cjson.null and '' or verdict.post.subreddit:lower()
  local by_time = verdict.decided_at .. ' ' .. verdict.id
  entries['time'] = by_time
  if verdict.action ~= 'allow' then entries['time:action:' .. verdict.action] = by_time end
  if verdict.label ~= 'no_signal' then entries['time:label:' .. verdict.label] = by_time end
  if subreddit ~= '' then entries['time:subreddit:' .. subreddit] = by_time end
  if type(verdict.post.author) == 'string' then entries['time:author:' .. verdict.post.author] = by_time end
  if verdict.review ~= cjson.null then entries['time:decided'] = verdict.review.at .. ' ' .. verdict.id end
  local is_copy = verdict.overruled and verdict.overruled.by == 'copy'
  if is_copy then entries['time:copy-of:' .. verdict.matches[1].entry] = by_time end
  if verdict.action ~= 'allow' and verdict.review == cjson.null and not is_copy then
    if verdict.group then entries['time:group:' .. verdict.group] = by_time end
    local urgency = verdict.overruled and verdict.risk + 2 or verdict.risk
    local by_risk = string.format('%.7f', urgency) .. ' ' .. verdict.id
    for _, queue in ipairs(queues_of(subreddit)) do entries[queue] = by_risk end
    entries['queued'] = verdict.decided_at .. ' ' .. by_risk .. ' ' .. subreddit
  end
  return entries
end

local function from_header(header, sequence)
  local timestamp, offset, decided_at, label, subreddit, by = unpack(cjson.decode(header))
  return {
    is_packed = true, action = 'allow', revision = {timestamp, offset}, sequence = sequence,
    decided_at = decided_at, names = {label = label, subreddit = subreddit, by = by},
  }
end

local function from_stored(stored)
  local sequence, header = stored:match('^1 (%d+) ([^\n]*)')
  return sequence and from_header(header, tonumber(sequence)) or cjson.decode(stored)
end

local function from_remembered(remembered)
  local timestamp, offset, sequence, second = cmsgpack.unpack(remembered)
  return {revision = {timestamp, offset}, sequence = sequence, second = second}
end

local header = text:match('^%[[^\n]*')
local new = header and from_header(header) or cjson.decode(text)
local left_at = author ~= '' and redis.call('ZSCORE', shard .. 'deleted-authors', author)
if left_at and tonumber(left_at) >= new.revision[1] then
  return {'author', left_at}
end
local readable, held = pcall(from_stored, redis.call('GET', KEYS[1]) or '')
readable = readable and type(held) == 'table' and type(held.revision) == 'table'
local remembered = not readable and redis.call('HGET', KEYS[3], field)
local rival = readable and held or remembered and from_remembered(remembered)
local sequence = mode == 'restore' and given_sequence or 0
if rival then
  local lead = rival.revision[1] - new.revision[1]
  if lead == 0 then lead = rival.revision[2] - new.revision[2] end
  if lead == 0 and mode == 'restore' then lead = (rival.sequence or 0) - given_sequence end
  local is_judged_later = remembered and rival.second > decided_second
    or (rival.decided_at or '') > (new.decided_at or '')
  if lead > 0 or (lead == 0 and mode ~= 'new' and is_judged_later) then
    return {'older'}
  end
  if lead == 0 and mode ~= 'restore' then sequence = (rival.sequence or 0) + 1 end
end

-- A write that takes memory comes first, because a full Redis refuses only a script's first write.
if new.is_packed then
  -- The revision outlives the verdict, so that no older one can take its place.
  local revision = cmsgpack.pack(new.revision[1], new.revision[2], sequence, decided_second)
  redis.call('HSET', KEYS[3], field, revision)
  redis.call('EXPIRE', KEYS[3], ttl)
  local sample = redis.call('HRANDFIELD', KEYS[3], CHECKED_REVISIONS, 'WITHVALUES')
  for at = 1, #sample, 2 do
    if select(4, cmsgpack.unpack(sample[at + 1])) < tonumber(expired_second) then
      redis.call('HDEL', KEYS[3], sample[at])
    end
  end
  if tonumber(seconds_left) > 0 then
    redis.call('SET', KEYS[1], '1 ' .. sequence .. ' ' .. text, 'EX', seconds_left)
  else
    redis.call('DEL', KEYS[1])
  end
else
  -- No JSON string can hold this text, since its quotes would be escaped.
  text = text:gsub('%],"sequence":%d+', '],"sequence":' .. sequence, 1)
  redis.call('SET', KEYS[1], text, 'EX', seconds_left)
  redis.call('HDEL', KEYS[3], field)
end
if new.deleted and not new.removed then
  redis.call('DEL', KEYS[2])
  redis.call('HDEL', shard .. 'unsent', id)
end
if readable then
  for index, member in pairs(entries_of(held)) do redis.call('ZREM', shard .. index, member) end
end
-- The queues are ordered by risk, so `queued` says which of their entries have expired. One that
-- expired for this very post must go before its new entry comes, since the two may be equal.
for _, member in ipairs(redis.call('ZRANGEBYLEX', shard .. 'queued', '-', '(' .. expired, 'LIMIT', 0, 20)) do
  local by_risk, queued_id, subreddit = member:match('^%S+ (%S+ (%S+)) (.*)$')
  if queued_id == id or redis.call('EXISTS', shard .. 'verdict:' .. queued_id) == 0 then
    for _, queue in ipairs(queues_of(subreddit)) do redis.call('ZREM', shard .. queue, by_risk) end
  end
  redis.call('ZREM', shard .. 'queued', member)
end
for index, member in pairs(tonumber(seconds_left) > 0 and entries_of(new) or {}) do
  redis.call('ZADD', shard .. index, 0, member)
  redis.call('EXPIRE', shard .. index, new.is_packed and allowed_ttl or ttl)
  if index:sub(1, 5) ~= 'queue' then
    redis.call('ZREMRANGEBYLEX', shard .. index, '-', '(' .. (new.is_packed and allowed_expired or expired))
  end
end

if readable and not held.deleted and held.action ~= 'allow' then
  local subreddit = held.post.subreddit ~= cjson.null and held.post.subreddit or ''
  return {'stored', sequence, held.action, held.label, subreddit}
end
return {'stored', sequence}
