-- The token bucket, the leaky meter and the leaky bucket; see algo/bucket.go.
--
-- A nanosecond is c.n ticks and a unit is c.per ticks. The state is a stamp, and
-- what the key owed then: whole units, and the ticks of a part.

-- drained is what leaks out in some microseconds and nanoseconds.
local function drained(c, microseconds, nanoseconds)
  local whole, part = muldiv(microseconds, 1000 * c.n, c.per)
  if nanoseconds then
    local moreWhole, morePart = muldiv(nanoseconds, c.n, c.per)
    return add(whole, part, moreWhole, morePart, c.per)
  end
  return whole, part
end

-- pay lowers the debt, and stops at zero.
local function pay(c, whole, part)
  whole, part = c.whole - whole, c.part - part
  if part < 0 then
    whole, part = whole - 1, part + c.per
  end
  if whole < 0 then
    whole, part = 0, 0
  end
  c.whole, c.part = whole, part
end

local function owesAtMost(c, whole, part)
  return c.whole < whole or c.whole == whole and c.part <= part
end

-- judge admits a debt up to the ceiling for this cost, which is c.x and c.y.
local function judge(c)
  c.whole, c.part = 0, 0
  local value = read('GET', c.key)
  if value then
    local stamp, whole, part = decode('>Bddd', 25, value)
    local waiting = (whole - c.size) * c.per / c.n -- only waiters owe more than the size
    assert(plausible(stamp) and whole >= 0 and waiting <= YEAR * 1000 and part >= 0 and part < c.per)
    if stamp <= now then
      c.whole, c.part = whole, part
      pay(c, drained(c, now - stamp))
    else
      local moreWhole, morePart = drained(c, stamp - now)
      c.whole, c.part = add(whole, part, moreWhole, morePart, c.per)
    end
  end
  return owesAtMost(c, c.x, c.y), c.whole, c.part, 0
end

local function keep(c)
  return save(c.key, (c.whole * c.per + c.part) / c.n, '>Bddd', now, c.whole, c.part)
end

local function charge(c)
  c.whole = c.whole + c.cost
  return keep(c)
end

-- refund gives back what has not drained of a charge that ends at c.x and c.y.
local function refund(c, onlyIfLast)
  if c.x < now or owesAtMost(c, 0, 0) then
    return
  end
  local whole, part = drained(c, c.x - now, c.y)
  if onlyIfLast then
    local sooner = c.y > 0 and { c.x - now, c.y - 1 } or { math.max(c.x - now - 1, 0), 999 }
    if not owesAtMost(c, whole, part) or owesAtMost(c, drained(c, unpack(sooner))) then
      return
    end
  end
  if whole >= c.cost then
    whole, part = c.cost, 0
  end
  pay(c, whole, part)
  keep(c)
end

return { judge = judge, charge = charge, refund = refund }
