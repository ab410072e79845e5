-- Beside a key of a tiered rule are the set of its tiers, so that any instance can
-- find them all, and the one that it was last charged under. The rule's own limit
-- is the empty text, and is not in the set.

local function outlast(key, ttl)
  return milliseconds(math.max(ttl, (call('PTTL', key) - 2) * 1000000))
end

local function lastOf(op)
  local value = tryCall('GET', op.lastTierKey)
  return type(value) == 'string' and #value >= 9 and string.sub(value, 10), value
end

-- record makes both keys outlive a state that lives for ttl. They get some time to
-- spare, so that most charges write nothing.
local function record(op, ttl, keepsLast)
  local added = op.tiersKey and tryCall('SADD', op.tiersKey, op.tier)
  if type(added) == 'table' then
    call('DEL', op.tiersKey) -- it is not a set
    added = call('SADD', op.tiersKey, op.tier)
  end
  local last, value = lastOf(op)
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

-- mayMove is never false when store.Limit.MovesFrom would be true; see move.go.
local function mayMove(op)
  local last, text = lastOf(op), op.watch.calendar
  if last == op.tier or not last and not op.watch.key then
    return false
  elseif not last then
    return tryCall('GET', op.watch.key) and true
  elseif text == '' then
    return true
  elseif last == '' then
    return op.watch.own == 1
  end
  -- A calendar's text is its n, the length of its period, and where that starts.
  return string.match(last, '/%a+') == string.match(text, '/%a+') and string.match(last, '/.*') ~= string.match(text, '/.*')
end

-- move keeps the state that check found, and puts the key on the op's limit for as long as the old state lasts.
local function move(op)
  record(op, math.max(op.algorithm.store(op, op.count), op.move.lasts))
end

return {
  mayMove = mayMove,
  move = move,
  charged = record,
  -- An earlier request that is settled or renewed does not make its tier the last again.
  extend = function(op, ttl) record(op, ttl, true) end,
}
