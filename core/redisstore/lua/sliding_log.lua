-- The sliding log and the strict window; see algo/sliding_log.go.
--
-- The state is a list, oldest first. An entry is a stamp, its units, and a
-- running total modulo 2^32, so that the units between two are a subtraction.

local function entry(c, i)
  local stamp, units, total = decode('>BdI4I4', 17, read('LINDEX', c.key, i))
  assert(plausible(stamp))
  return stamp, units, total
end

local function encode(stamp, units, total)
  return pack('>BdI4I4', VERSION, stamp, units, total % 2 ^ 32)
end

-- rounding is the nanoseconds by which a strict window rounds a stamp up.
local function rounding(c, stamp)
  if not c.strict then
    return 0
  end
  local grain = math.ceil(c.per / 32)
  local _, elapsed = windowOf(grain, stamp)
  return (grain - elapsed) % grain
end

-- lifeOf is the nanoseconds until a stamp leaves the window.
local function lifeOf(c, stamp)
  return c.per + rounding(c, stamp) - since(stamp)
end

-- search finds the first entry from low on that passes test, as the newest does.
-- It is usually near, so the steps start small.
local function search(c, low, test)
  local high, step = c.length - 1, 0
  while low < high do
    local i = math.min(low + step, math.floor((low + high) / 2))
    if test(entry(c, i)) then
      high = i
    else
      low, step = i + 1, step * 2 + 1
    end
  end
  return low
end

-- judge also returns the live units, the stamp of the entry that a denied cost
-- must wait for (or else the oldest), and the newest stamp.
local function judge(c)
  c.length = read('LLEN', c.key)
  c.live, c.total = c.length, 0
  if c.length > 0 then
    c.newest, c.units, c.total = entry(c, -1)
  end
  if c.length == 0 or lifeOf(c, c.newest) <= 0 then
    return true, 0, 0, 0
  end
  c.live = search(c, 0, function(stamp) return lifeOf(c, stamp) > 0 end)
  local awaited, units, total = entry(c, c.live)
  local before = total - units
  local used = (c.total - before) % 2 ^ 32
  local excess = used + c.cost - c.n
  assert(used <= MAX_COUNT)
  if excess > units then
    awaited = entry(c, search(c, c.live, function(_, _, upTo) return (upTo - before) % 2 ^ 32 >= excess end))
  end
  return excess <= 0, used, awaited, c.newest
end

local function charge(c)
  local stamp = now
  if c.live < c.length and since(c.newest) <= rounding(c, c.newest) then
    stamp = c.newest
    call('LSET', c.key, -1, encode(stamp, c.units + c.cost, c.total + c.cost))
  else
    call('RPUSH', c.key, encode(stamp, c.cost, c.total + c.cost))
  end
  if c.live > 0 then
    call('LTRIM', c.key, c.live, -1)
  end
  local life = lifeOf(c, stamp)
  call('PEXPIRE', c.key, lifetime(life))
  return life
end

-- refund takes a charge out of the entry that leaves the window at c.x and c.y.
local function refund(c)
  local left = c.y - since(c.x)
  if left <= 0 or c.live == c.length or lifeOf(c, c.newest) < left then
    return
  end
  local at = search(c, c.live, function(stamp) return lifeOf(c, stamp) >= left end)
  local _, held = entry(c, at)
  local returned = math.min(c.cost, held)
  for i = at, c.length - 1 do
    local stamp, units, total = entry(c, i)
    call('LSET', c.key, i, encode(stamp, i == at and units - returned or units, total - returned))
  end
  if returned == held then
    call('LREM', c.key, -1, call('LINDEX', c.key, at))
  end
end

return { judge = judge, charge = charge, refund = refund }
