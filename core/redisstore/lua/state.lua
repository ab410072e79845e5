-- A value is this version, then big-endian numbers. One that fails a check
-- raises an error, and request.lua starts the key afresh.

local VERSION = 1
local YEAR = 366 * 24 * 3600 * 1000000
local MAX_COUNT = 1e9

-- serverError is set when the server refuses a read, which is no fault of the value.
local serverError

-- read runs a command for a check, and tells a refusal from a key of the wrong type.
local function read(...)
  local value = tryCall(...)
  if type(value) == 'table' and value.err then
    serverError = not string.find(value.err, 'WRONGTYPE') and value
    error(value)
  end
  return value
end

-- decode takes a layout of up to three numbers, after the version.
local function decode(layout, size, value)
  local version, a, b, c = unpackFrom(layout, value)
  if version ~= VERSION or #value ~= size then
    error('malformed')
  end
  return a, b, c
end

-- plausible allows for a clock that has stepped back, but not for ever.
local function plausible(instant)
  return instant >= 0 and instant <= now + YEAR
end

-- refunded leaves a saturated count as it is; see algo/saturate.go.
local function refunded(count, cost, n, most)
  return count >= most and n < most and count or math.max(count - cost, 0)
end

-- milliseconds rounds nanoseconds up, for an expiry.
local function milliseconds(span)
  local ms = span < 1e19 and span / 1000000 or 1e13
  return ms - ms % 1 + 2
end

local function save(key, ttl, layout, a, b, c)
  call('SET', key, pack(layout, VERSION, a, b, c), 'PX', milliseconds(ttl))
  return ttl
end
