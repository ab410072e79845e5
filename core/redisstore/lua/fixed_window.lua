-- The fixed window; see algo/fixed_window.go. The state is a window's number and
-- its count. A clock that steps back stays in the latest window that was charged.

local function parse(op, input, at)
  op.span, at = unpackFrom('>d', input, at)
  return at
end

-- check also returns the window's number and its count.
local function check(op, cost)
  op.present, op.elapsed = windowOf(op.span, now)
  op.window, op.count = op.present, 0
  local value = read('GET', op.key)
  if value then
    local window, count = decode('>BdI4', 13, value)
    assert(plausible(window * op.span / 1000) and count <= MAX_COUNT)
    if window >= op.present and count > 0 then
      op.window, op.count = window, count
    end
  end
  return op.count + cost <= op.capacity, op.window, op.count, 0
end

local function store(op, count)
  return save(op.key, (op.window + 1 - op.present) * op.span - op.elapsed, '>BdI4', op.window, count)
end

local function charge(op)
  return store(op, op.count + op.cost)
end

local function debit(op)
  return store(op, math.min(op.count + op.cost, MAX_COUNT))
end

-- refund gives a charge back only to its own window, which ends at the receipt.
local function refund(op)
  if op.count > 0 and windowOf(op.span, op.receipt, op.receiptNanos) == op.window + 1 then
    store(op, refunded(op.count, op.cost, op.capacity, MAX_COUNT))
  end
end

return { parse = parse, check = check, charge = charge, debit = debit, refund = refund }
