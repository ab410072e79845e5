-- A quota's estimates that are not settled; see algo/estimates.go. The state is
-- their units, the stamp of the last admission, and the end of its period.

local LAST, MOST = 60 * 1000000, 1e15 - 1

local function check(e)
  e.open, e.admitted, e.ends = 0, 0, 0
  local value = read('GET', e.key)
  if value then
    local open, admitted, ends = decode('>Bddd', 25, value)
    assert(open > 0 and open <= MOST and plausible(admitted) and plausible(ends))
    if ends > now then
      e.open, e.admitted, e.ends = open, admitted, ends
    end
  end
  return true, e.open, e.admitted, e.ends
end

local function couldFree(e, lacking)
  return lacking <= e.open and now - e.admitted < LAST
end

local function add(e, periodEnd)
  save(e.key, -since(periodEnd), '>Bddd', math.min(e.open + e.units, MOST), now, periodEnd)
end

local function settle(e)
  check(e)
  if e.open > e.units then
    save(e.key, -since(e.ends), '>Bddd', e.open - e.units, e.admitted, e.ends)
  elseif e.open > 0 then
    call('DEL', e.key)
  end
end

return { check = check, couldFree = couldFree, add = add, settle = settle }
