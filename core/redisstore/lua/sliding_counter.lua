-- The sliding counter; see algo/sliding_counter.go. It admits a cost when
--
--   previous * (window - elapsed) / window + current + cost <= n
--
-- The state is a window's number, the count before it, and its own.

local function judge(c)
  c.present, c.elapsed = windowOf(c.per, now)
  c.window, c.previous, c.current = c.present, 0, 0
  local value = read('GET', c.key)
  if value then
    local window, previous, current = decode('>BdI4I4', 17, value)
    assert(plausible(window * c.per / 1000) and previous <= MAX_COUNT and current <= MAX_COUNT)
    if window == c.present - 1 then
      c.previous = current
    elseif window >= c.present and previous + current > 0 then
      c.window, c.previous, c.current = window, previous, current
    end
  end
  local overlap = c.window == c.present and c.per - c.elapsed or c.per
  local weighted, part = muldiv(overlap, c.previous, c.per)
  if part > 0 then
    weighted = weighted + 1
  end
  return weighted + c.current + c.cost <= c.n, c.window, c.previous, c.current
end

local function keep(c, previous, current)
  return save(c.key, (c.window + 2 - c.present) * c.per - c.elapsed, '>BdI4I4', c.window, previous, current)
end

local function charge(c)
  return keep(c, c.previous, c.current + c.cost)
end

-- refund finds a charge's window by the instant, c.x and c.y, at which it stops counting.
local function refund(c)
  local window = windowOf(c.per, c.x, c.y) - 2
  if window == c.window and c.current > 0 then
    keep(c, c.previous, math.max(c.current - c.cost, 0))
  elseif window == c.window - 1 and c.previous > 0 then
    keep(c, math.max(c.previous - c.cost, 0), c.current)
  end
end

return { judge = judge, charge = charge, refund = refund }
