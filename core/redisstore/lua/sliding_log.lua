-- The sliding log and the strict window; see algo/sliding_log.go.
--
-- The state is a list, oldest first. An entry is a stamp, its units, and a
-- running total modulo 2^32, so that the units between two are a subtraction.

local log = {}

function log.entry(c, i)
  local stamp, units, total = decode('>BdI4I4', read('LINDEX', c.key, i))
  assert(plausible(stamp))
  return stamp, units, total
end

function log.encode(stamp, units, total)
  return struct.pack('>BdI4I4', VERSION, stamp, units, total % 2 ^ 32)
end

-- rounding is the nanoseconds from a stamp up to the next multiple of c.grain.
function log.rounding(c, stamp)
  if c.grain == 1 then
    return 0
  end
  local _, elapsed = windowOf(c.grain, stamp)
  return (c.grain - elapsed) % c.grain
end

-- left is the nanoseconds until a stamp leaves the window.
function log.left(c, stamp)
  return c.per + log.rounding(c, stamp) - since(stamp)
end

-- search finds the first entry from low on that passes test, as the newest does.
-- It is usually near, so the steps start small.
function log.search(c, low, test)
  local high, step = c.length - 1, 0
  while low < high do
    local i = math.min(low + step, math.floor((low + high) / 2))
    if test(log.entry(c, i)) then
      high = i
    else
      low, step = i + 1, step * 2 + 1
    end
  end
  return low
end

-- judge also returns the live units, the stamp of the entry that a denied cost
-- must wait for (or else the oldest), and the newest stamp.
function log.judge(c)
  c.length = read('LLEN', c.key)
  c.live, c.total = c.length, 0
  if c.length > 0 then
    c.newest, c.units, c.total = log.entry(c, -1)
  end
  if c.length == 0 or log.left(c, c.newest) <= 0 then
    return true, 0, 0, 0
  end
  c.live = log.search(c, 0, function(stamp) return log.left(c, stamp) > 0 end)
  local awaited, units, total = log.entry(c, c.live)
  local before = total - units
  local used = (c.total - before) % 2 ^ 32
  local excess = used + c.cost - c.n
  assert(used <= MAX_COUNT)
  if excess > units then
    awaited = log.entry(c, log.search(c, c.live, function(_, _, upTo) return (upTo - before) % 2 ^ 32 >= excess end))
  end
  return excess <= 0, used, awaited, c.newest
end

function log.charge(c)
  local stamp = now
  if c.live < c.length and since(c.newest) <= log.rounding(c, c.newest) then
    stamp = c.newest
    redis.call('LSET', c.key, -1, log.encode(stamp, c.units + c.cost, c.total + c.cost))
  else
    redis.call('RPUSH', c.key, log.encode(stamp, c.cost, c.total + c.cost))
  end
  if c.live > 0 then
    redis.call('LTRIM', c.key, c.live, -1)
  end
  local life = log.left(c, stamp)
  redis.call('PEXPIRE', c.key, lifetime(life))
  return life
end

-- refund takes a charge out of the entry that leaves the window at c.x and c.y.
function log.refund(c)
  local left = c.y - since(c.x)
  if left <= 0 or c.live == c.length or log.left(c, c.newest) < left then
    return
  end
  local at = log.search(c, c.live, function(stamp) return log.left(c, stamp) >= left end)
  local _, held = log.entry(c, at)
  local returned = math.min(c.cost, held)
  for i = at, c.length - 1 do
    local stamp, units, total = log.entry(c, i)
    redis.call('LSET', c.key, i, log.encode(stamp, i == at and units - returned or units, total - returned))
  end
  if returned == held then
    redis.call('LREM', c.key, -1, redis.call('LINDEX', c.key, at))
  end
end
