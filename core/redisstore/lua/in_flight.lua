-- Requests in progress; see algo/in_flight.go and remote/leases.go. The state is a
-- sorted set of leases, each scored by when it lapses.
-- The member TOTAL has minus the sum of their units, so that no check adds them up.

local TOTAL, LEASE = 'total', '>Bc8I4'

local function parse(op, input, at)
  op.term, op.leaseID, at = unpackFrom('>dc8', input, at)
  return at
end

local function member(op, units)
  return pack(LEASE, VERSION, op.leaseID, units)
end

local function setTotal(op, units)
  op.held = math.max(units, 0)
  if op.held > 0 then
    read('ZADD', op.key, -op.held, TOTAL)
  else
    read('ZREM', op.key, TOTAL)
  end
end

-- check drops the leases that have lapsed, and also returns the units held.
local function check(op, cost)
  op.held = -(read('ZSCORE', op.key, TOTAL) or 0)
  assert(op.held >= 0 and op.held < 2 ^ 53 and op.held % 1 == 0)
  local lapsed, freed = read('ZRANGEBYSCORE', op.key, 0, now), 0
  for i = 1, #lapsed do
    local _, units = decode(LEASE, 13, lapsed[i])
    freed = freed + units
  end
  if #lapsed > 0 then
    read('ZREMRANGEBYSCORE', op.key, 0, now)
    setTotal(op, op.held - freed)
  end
  return op.held + cost <= op.capacity, op.held, 0, 0
end

-- put starts a member's term, and reports whether the member is new.
local function put(op, units)
  local added = call('ZADD', op.key, now + op.term / 1000, member(op, units))
  call('PEXPIRE', op.key, milliseconds(op.term))
  return added == 1
end

-- charge also renews. It puts back a lease that is missing, whatever is left, since
-- its request is running; but not one that is marked as released.
local function charge(op)
  if not call('ZSCORE', op.key, member(op, 0)) and put(op, op.cost) then
    setTotal(op, op.held + op.cost)
  end
  return op.term
end

-- The mark of a release is a lease of no units, which lapses like any other.
local function release(op, mark)
  if call('ZREM', op.key, member(op, op.cost)) == 1 then
    setTotal(op, op.held - op.cost)
  end
  if mark then
    put(op, 0)
  end
end

return { parse = parse, check = check, charge = charge, release = release }
