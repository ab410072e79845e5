-- The sliding counter; see algo/sliding_counter.go. It admits a cost when
--
--   previous * (span - elapsed) / span + current + cost <= capacity
--
-- The state is a window's number, the count before it, and its own.

local function parse(op, input, at)
  op.span, at = unpackFrom('>d', input, at)
  return at
end

-- check also returns the state, moved on to the present.
local function check(op, cost)
  op.present, op.elapsed = windowOf(op.span, now)
  op.window, op.previous, op.current = op.present, 0, 0
  local value = read('GET', op.key)
  if value then
    local window, previous, current = decode('>BdI4I4', 17, value)
    assert(plausible(window * op.span / 1000) and previous <= MAX_COUNT and current <= MAX_COUNT)
    if window == op.present - 1 then
      op.previous = current
    elseif window >= op.present and previous + current > 0 then
      op.window, op.previous, op.current = window, previous, current
    end
  end
  local overlap = op.window == op.present and op.span - op.elapsed or op.span
  local weighted, part = muldiv(overlap, op.previous, op.span)
  if part > 0 then
    weighted = weighted + 1
  end
  return weighted + op.current + cost <= op.capacity, op.window, op.previous, op.current
end

local function store(op, previous, current)
  return save(op.key, (op.window + 2 - op.present) * op.span - op.elapsed, '>BdI4I4', op.window, previous, current)
end

local function charge(op)
  return store(op, op.previous, op.current + op.cost)
end

local function debit(op)
  return store(op, op.previous, math.min(op.current + op.cost, MAX_COUNT))
end

-- refund finds a charge's window by the receipt, the instant at which it stops counting.
local function refund(op)
  local window = windowOf(op.span, op.receipt, op.receiptNanos) - 2
  if window == op.window and op.current > 0 then
    store(op, op.previous, refunded(op.current, op.cost, op.capacity, MAX_COUNT))
  elseif window == op.window - 1 and op.previous > 0 then
    store(op, refunded(op.previous, op.cost, op.capacity, MAX_COUNT), op.current)
  end
end

return { parse = parse, check = check, charge = charge, debit = debit, refund = refund }
