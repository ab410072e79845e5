-- Calendar limits, and the window from first use; see algo/fixed_window.go. The state is the
-- end of a period, and its count. Lua knows no zones, so Go says when a calendar's present period
-- ends. For a window it gives a length in its place, in microseconds and rounded up.

local MOST = 1e15

local function parse(op, input, at)
  op.length, op.periodEnd, at = unpackFrom('>dd', input, at)
  return at
end

-- check also returns the period's end and its count.
local function check(op, cost)
  op.ends, op.count = op.length > 0 and now + op.length or op.periodEnd, 0
  local value = read('GET', op.key)
  if value then
    local ends, count = decode('>Bdd', 17, value)
    assert(plausible(ends) and count >= 0 and count <= MOST and count % 1 == 0)
    if ends > now and count > 0 then
      op.ends, op.count = ends, count
    end
  end
  if op.move and op.move.instant > now and op.move.units > op.count then
    op.ends, op.count = op.move.instant, op.move.units
  end
  return op.count + cost <= op.capacity, op.ends, op.count, 0
end

local function store(op, count)
  return save(op.key, -since(op.ends), '>Bdd', op.ends, count)
end

local function charge(op)
  return store(op, op.count + op.cost)
end

local function debit(op)
  return store(op, math.min(op.count + op.cost, MOST))
end

-- refund gives a charge back only to its own period, which ends at the receipt.
-- A window from first use need only have begun before it.
local function refund(op)
  local own = op.receipt == op.ends or op.length > 0 and (op.ends - op.length - op.receipt) * 1000 < op.receiptNanos
  if op.count > 0 and own then
    store(op, refunded(op.count, op.cost, op.capacity, MOST))
  end
end

return { parse = parse, check = check, charge = charge, debit = debit, refund = refund, store = store }
