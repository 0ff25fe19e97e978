-- Stores a verdict or a deletion marker, unless the key holds a newer one, and indexes it.
-- KEYS: the verdict, and the moderator's decision on it.
-- ARGV: the JSON; the decision that it was made with, or ""; seconds to live; the shard's prefix;
--       the time before which index entries have expired; seconds that an index lives; and the
--       mode, which store.py describes.
-- Returns one of these:
--   {'stored', its sequence}, and if it replaced an accusation, that one's action, label, subreddit
--   {'older'}
--   {'decision', the decision}, if that is not the one in ARGV
--   {'author', the time at which the author's account was deleted}, if the post is older than that
local text, expected, ttl, shard, expired, index_ttl, mode = unpack(ARGV)

local decision = redis.call('GET', KEYS[2]) or ''
if decision ~= expected then
  return {'decision', decision}
end

local function queues_of(subreddit)
  return subreddit == '' and {'queue'} or {'queue', 'queue:' .. subreddit}
end

local function author_of(verdict)
  return verdict.post and type(verdict.post.author) == 'string' and verdict.post.author
end

-- Every index is a sorted set that is ordered by its members' text.
local function entries_of(verdict)
  local entries = {}
  if verdict.deleted then
    return entries
  end
  local subreddit = verdict.post.subreddit == cjson.null and '' or verdict.post.subreddit:lower()
  local by_time = verdict.decided_at .. ' ' .. verdict.id
  entries['time'] = by_time
  if verdict.action ~= 'allow' then entries['time:action:' .. verdict.action] = by_time end
  if verdict.label ~= 'no_signal' then entries['time:label:' .. verdict.label] = by_time end
  if subreddit ~= '' then entries['time:subreddit:' .. subreddit] = by_time end
  if author_of(verdict) then entries['time:author:' .. verdict.post.author] = by_time end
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

local new = cjson.decode(text)
local left_at = author_of(new) and redis.call('ZSCORE', shard .. 'deleted-authors', new.post.author)
if left_at and tonumber(left_at) >= new.revision[1] then
  return {'author', left_at}
end
local readable, held = pcall(cjson.decode, redis.call('GET', KEYS[1]) or '')
readable = readable and type(held) == 'table' and type(held.revision) == 'table'
local sequence = mode == 'restore' and new.sequence or 0
if readable then
  local lead = held.revision[1] - new.revision[1]
  if lead == 0 then lead = held.revision[2] - new.revision[2] end
  if lead == 0 and mode == 'restore' then lead = (held.sequence or 0) - new.sequence end
  if lead > 0 or (lead == 0 and mode ~= 'new' and (held.decided_at or '') > (new.decided_at or '')) then
    return {'older'}
  end
  if lead == 0 and mode ~= 'restore' then sequence = (held.sequence or 0) + 1 end
end
-- No JSON string can hold this text, since its quotes would be escaped.
text = text:gsub('%],"sequence":%d+', '],"sequence":' .. sequence, 1)

-- First, because a full Redis refuses only a script's first write.
redis.call('SET', KEYS[1], text, 'EX', ttl)
if new.deleted and not new.removed then
  redis.call('DEL', KEYS[2])
  redis.call('HDEL', shard .. 'unsent', new.id)
end
if readable then
  for index, member in pairs(entries_of(held)) do redis.call('ZREM', shard .. index, member) end
end
-- The queues are ordered by risk, so `queued` says which of their entries have expired. One that
-- expired for this very post must go before its new entry comes, since the two may be equal.
for _, member in ipairs(redis.call('ZRANGEBYLEX', shard .. 'queued', '-', '(' .. expired, 'LIMIT', 0, 20)) do
  local by_risk, id, subreddit = member:match('^%S+ (%S+ (%S+)) (.*)$')
  if id == new.id or redis.call('EXISTS', shard .. 'verdict:' .. id) == 0 then
    for _, queue in ipairs(queues_of(subreddit)) do redis.call('ZREM', shard .. queue, by_risk) end
  end
  redis.call('ZREM', shard .. 'queued', member)
end
for index, member in pairs(entries_of(new)) do
  redis.call('ZADD', shard .. index, 0, member)
  redis.call('EXPIRE', shard .. index, index_ttl)
  if index:sub(1, 4) == 'time' then
    redis.call('ZREMRANGEBYLEX', shard .. index, '-', '(' .. expired)
  end
end

if readable and not held.deleted and held.action ~= 'allow' then
  local subreddit = held.post.subreddit ~= cjson.null and held.post.subreddit or ''
  return {'stored', sequence, held.action, held.label, subreddit}
end
return {'stored', sequence}
