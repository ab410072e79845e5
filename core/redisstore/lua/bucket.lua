-- The token bucket, the leaky meter and the leaky bucket; see algo/bucket.go.
--
-- The state is a stamp, and what the key owed then: whole units, and the ticks of
-- a part of one. The ceiling is the most debt that admits the op, or that a debit may leave.
-- If the clock steps back, the key's time, op.at, stands still at the stamp; see algo/steady.go.

local function parse(op, input, at)
  op.ticksPerNanosecond, op.ticksPerUnit, op.ceilingUnits, op.ceilingTicks, at = unpackFrom('>dddd', input, at)
  return at
end

-- drained is what leaks out in some microseconds and nanoseconds. A nanosecond is at most 10^12 ticks,
-- so a microsecond's fit in a double. Units past 2^53 are rounded, but those pay any debt.
local function drained(op, microseconds, nanoseconds)
  local units, ticks = muldiv(microseconds, 1000 * op.ticksPerNanosecond, op.ticksPerUnit)
  if nanoseconds then
    local moreUnits, moreTicks = muldiv(nanoseconds, op.ticksPerNanosecond, op.ticksPerUnit)
    return add(units, ticks, moreUnits, moreTicks, op.ticksPerUnit)
  end
  return units, ticks
end

-- pay lowers the debt, and stops at zero.
local function pay(op, units, ticks)
  units, ticks = op.units - units, op.ticks - ticks
  if ticks < 0 then
    units, ticks = units - 1, ticks + op.ticksPerUnit
  end
  if units < 0 then
    units, ticks = 0, 0
  end
  op.units, op.ticks = units, ticks
end

local function owesAtMost(op, units, ticks)
  return op.units < units or op.units == units and op.ticks <= ticks
end

-- check admits a debt up to the ceiling for this cost, and returns the debt and how far the key's time is ahead.
local function check(op)
  op.units, op.ticks, op.at = 0, 0, now
  local value = read('GET', op.key)
  if value then
    local stamp, units, ticks = decode('>Bddd', 25, value)
    local waiting = (units - op.capacity) * op.ticksPerUnit / op.ticksPerNanosecond -- only waiters and debits owe more than the size
    assert(plausible(stamp) and units >= 0 and waiting <= YEAR * 1000 and ticks >= 0 and ticks < op.ticksPerUnit)
    op.units, op.ticks = units, ticks
    if stamp <= now then
      pay(op, drained(op, now - stamp))
    elseif not owesAtMost(op, 0, 0) then
      op.at = stamp
    end
  end
  if op.move then
    local own = { units = op.units, ticks = op.ticks }
    op.units, op.ticks = op.move.units, op.move.ticks
    if op.move.instant > 0 and op.move.instant < now then
      pay(op, drained(op, now - op.move.instant))
    end
    if owesAtMost(op, own.units, own.ticks) then
      op.units, op.ticks = own.units, own.ticks
    end
  end
  return owesAtMost(op, op.ceilingUnits, op.ceilingTicks), op.units, op.ticks, op.at - now
end

local function store(op)
  return save(op.key, (op.units * op.ticksPerUnit + op.ticks) / op.ticksPerNanosecond - since(op.at), '>Bddd', op.at, op.units, op.ticks)
end

local function charge(op)
  op.units = op.units + op.cost
  return store(op)
end

-- debit raises the debt as far as the ceiling. Waiters may have taken it further already.
local function debit(op)
  if owesAtMost(op, op.ceilingUnits, op.ceilingTicks) then
    op.units = op.units + op.cost
    if not owesAtMost(op, op.ceilingUnits, op.ceilingTicks) then
      op.units, op.ticks = op.ceilingUnits, op.ceilingTicks
    end
    return store(op)
  end
end

-- refund gives back what has not drained of a charge that ends at the receipt.
local function refund(op, onlyIfLast)
  if op.receipt < op.at or owesAtMost(op, 0, 0) then
    return
  end
  local units, ticks = drained(op, op.receipt - op.at, op.receiptNanos)
  if onlyIfLast then -- the debt must end at the receipt, to the nanosecond
    local nanosecondSooner = op.receiptNanos > 0 and { op.receipt - op.at, op.receiptNanos - 1 } or { math.max(op.receipt - op.at - 1, 0), 999 }
    if not owesAtMost(op, units, ticks) or owesAtMost(op, drained(op, unpack(nanosecondSooner))) then
      return
    end
  end
  if units >= op.cost then
    units, ticks = op.cost, 0
  end
  pay(op, units, ticks)
  store(op)
end

return { parse = parse, check = check, charge = charge, debit = debit, refund = refund, store = store }
