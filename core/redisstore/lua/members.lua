-- An owner's list; see store.Target.Owner. It is a sorted set of the digests of a
-- rule's keys, each scored by when its count and its strikes will have expired.

local MAX_MEMBERS = 1024

-- add lists a member for at least ttl.
local function add(list, member, ttl)
  local ends, listed = math.ceil(now + ttl / 1000), tryCall('ZSCORE', list, member)
  if type(listed) == 'table' then
    call('DEL', list) -- it is not a sorted set
  elseif not listed then
    call('ZREMRANGEBYSCORE', list, 0, now)
    call('ZREMRANGEBYRANK', list, 0, -MAX_MEMBERS)
  elseif tonumber(listed) >= ends then
    return
  end
  call('ZADD', list, ends, member)
  if call('PTTL', list) < milliseconds(ttl) then
    call('PEXPIRE', list, milliseconds(ttl))
  end
end

-- removeIfFresh takes a key off its list if it has all its allowance and no strikes.
local function removeIfFresh(op)
  local whole = op.algorithm.check(op, op.capacity)
  if whole and not (op.penalty and call('EXISTS', op.penalty.key) == 1) then
    call('ZREM', op.list, op.member)
  end
end

return { add = add, removeIfFresh = removeIfFresh }
