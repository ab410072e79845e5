-- Beside a key of a tiered rule are the set of its tiers, so that any instance can
-- find them all, and the one that it was last charged under. The rule's own limit
-- is the empty text, and is not in the set.

local function outlast(key, ttl)
  return milliseconds(math.max(ttl, (call('PTTL', key) - 2) * 1000000))
end

-- record makes both keys outlive a state that lives for ttl. They get some time to
-- spare, so that most charges write nothing.
local function record(op, ttl, keepsLast)
  local added = op.tiersKey and tryCall('SADD', op.tiersKey, op.tier)
  if type(added) == 'table' then
    call('DEL', op.tiersKey) -- it is not a set
    added = call('SADD', op.tiersKey, op.tier)
  end
  local value = tryCall('GET', op.lastTierKey)
  local last = type(value) == 'string' and #value >= 9 and string.sub(value, 10)
  if added ~= 1 and last == op.tier and unpackFrom('>d', value, 2) >= now + ttl / 1000 then
    return
  end
  ttl = ttl * 1.125 + 1e9
  if keepsLast and last and last ~= op.tier then
    call('PEXPIRE', op.lastTierKey, outlast(op.lastTierKey, ttl))
  else
    call('SET', op.lastTierKey, pack('>Bd', VERSION, now + ttl / 1000) .. op.tier, 'PX', outlast(op.lastTierKey, ttl))
  end
  if op.tiersKey then
    call('PEXPIRE', op.tiersKey, outlast(op.tiersKey, ttl))
  end
end

return {
  charged = record,
  -- An earlier request that is settled or renewed does not make its tier the last again.
  extend = function(op, ttl) record(op, ttl, true) end,
}
