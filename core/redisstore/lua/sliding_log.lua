-- The sliding log and the strict window; see algo/sliding_log.go.
--
-- The state is a list, oldest first. An entry is a stamp, its units, and a
-- running total modulo 2^32, so that the units between two are a subtraction.

local function parse(op, input, at)
  op.span, op.grain, at = unpackFrom('>dd', input, at)
  return at
end

local function entry(op, i)
  local stamp, units, total = decode('>BdI4I4', 17, read('LINDEX', op.key, i))
  assert(plausible(stamp))
  return stamp, units, total
end

local function encode(stamp, units, total)
  return pack('>BdI4I4', VERSION, stamp, units, total % 2 ^ 32)
end

-- rounding is the nanoseconds by which a strict window rounds a stamp up to its grain.
local function rounding(op, stamp)
  if op.grain == 1 then
    return 0
  end
  local _, elapsed = windowOf(op.grain, stamp)
  return (op.grain - elapsed) % op.grain
end

-- timeLeft is the nanoseconds until a stamp leaves the window.
local function timeLeft(op, stamp)
  return op.span + rounding(op, stamp) - since(stamp)
end

-- search finds the first entry from low on that passes test, as the newest does.
-- It is usually near, so the steps start small.
local function search(op, low, test)
  local high, step = op.length - 1, 0
  while low < high do
    local i = math.min(low + step, math.floor((low + high) / 2))
    if test(entry(op, i)) then
      high = i
    else
      low, step = i + 1, step * 2 + 1
    end
  end
  return low
end

-- check also returns the live units, the stamp of the entry that a denied cost,
-- or a unit, must wait for (or else the oldest), and the newest stamp.
local function check(op, cost)
  op.length = read('LLEN', op.key)
  op.firstLive, op.total, op.used = op.length, 0, 0
  if op.length > 0 then
    op.newest, op.units, op.total = entry(op, -1)
  end
  if op.length == 0 or timeLeft(op, op.newest) <= 0 then
    return true, 0, 0, 0
  end
  op.firstLive = search(op, 0, function(stamp) return timeLeft(op, stamp) > 0 end)
  local awaited, units, total = entry(op, op.firstLive)
  local before = total - units
  local used = (op.total - before) % 2 ^ 32
  local excess = used + (cost > 0 and cost or 1) - op.capacity
  op.used = used
  assert(used <= MAX_COUNT)
  if excess > units then
    awaited = entry(op, search(op, op.firstLive, function(_, _, upTo) return (upTo - before) % 2 ^ 32 >= excess end))
  end
  return excess <= 0, used, awaited, op.newest
end

local function append(op, units)
  local stamp = now
  if op.firstLive < op.length and since(op.newest) <= rounding(op, op.newest) then
    stamp = op.newest
    call('LSET', op.key, -1, encode(stamp, op.units + units, op.total + units))
  else
    call('RPUSH', op.key, encode(stamp, units, op.total + units))
  end
  if op.firstLive > 0 then
    call('LTRIM', op.key, op.firstLive, -1)
  end
  local ttl = timeLeft(op, stamp)
  call('PEXPIRE', op.key, milliseconds(ttl))
  return ttl
end

local function charge(op)
  return append(op, op.cost)
end

-- keepNewest drops all but the newest MAX_COUNT units, which end at a total.
local function keepNewest(op, newestTotal)
  op.length = read('LLEN', op.key)
  local at = search(op, 0, function(_, _, upTo) return (newestTotal - upTo) % 2 ^ 32 < MAX_COUNT end)
  local stamp, _, total = entry(op, at)
  call('LSET', op.key, at, encode(stamp, MAX_COUNT - (newestTotal - total) % 2 ^ 32, total))
  call('LTRIM', op.key, at, -1)
end

local function debit(op)
  local units = math.min(op.cost, MAX_COUNT)
  local ttl = append(op, units)
  if op.used + units > MAX_COUNT then
    pcall(keepNewest, op, op.total + units) -- the next check finds a damaged entry
  end
  return ttl
end

-- takeFromOne returns what it has taken of some units, from the first entry that is in the window until the receipt.
local function takeFromOne(op, owed)
  local left = op.receiptNanos - since(op.receipt)
  if left <= 0 or op.firstLive == op.length or timeLeft(op, op.newest) < left then
    return 0
  end
  local at = search(op, op.firstLive, function(stamp) return timeLeft(op, stamp) >= left end)
  local stamp, held, total = entry(op, at)
  local returned = math.min(owed, held)
  -- Only differences of totals matter, so the shorter side of the entry is rewritten.
  local first, last, change, from = 0, at - 1, returned, 1
  if at >= op.length - 1 - at then
    first, last, change, from, total = at + 1, op.length - 1, -returned, -1, total - returned
  end
  for i = first, last do
    local itsStamp, units, upTo = entry(op, i)
    call('LSET', op.key, i, encode(itsStamp, units, upTo + change))
  end
  local rest = encode(stamp, held - returned, total)
  call('LSET', op.key, at, rest)
  if returned == held then
    call('LREM', op.key, from, rest)
  end
  return returned
end

local function refund(op)
  local owed = op.used - refunded(op.used, op.cost, op.capacity, MAX_COUNT)
  while owed > 0 do
    local returned = takeFromOne(op, owed)
    owed = returned > 0 and owed - returned or 0
    if owed > 0 then
      check(op, 0)
    end
  end
end

return { parse = parse, check = check, charge = charge, debit = debit, refund = refund }
