-- The fixed window; see algo/fixed_window.go. The state is a window's number and
-- its count. A clock that steps back stays in the latest window that was charged.

local function judge(c)
  c.present, c.elapsed = windowOf(c.per, now)
  c.window, c.count = c.present, 0
  local value = read('GET', c.key)
  if value then
    local window, count = decode('>BdI4', 13, value)
    assert(plausible(window * c.per / 1000) and count <= MAX_COUNT)
    if window >= c.present and count > 0 then
      c.window, c.count = window, count
    end
  end
  return c.count + c.cost <= c.n, c.window, c.count, 0
end

local function keep(c, count)
  return save(c.key, (c.window + 1 - c.present) * c.per - c.elapsed, '>BdI4', c.window, count)
end

local function charge(c)
  return keep(c, c.count + c.cost)
end

-- refund gives a charge back only to its own window, which ends at c.x and c.y.
local function refund(c)
  if c.count > 0 and windowOf(c.per, c.x, c.y) == c.window + 1 then
    keep(c, math.max(c.count - c.cost, 0))
  end
end

return { judge = judge, charge = charge, refund = refund }
