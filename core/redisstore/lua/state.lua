-- A value is this version, then big-endian numbers. One that fails a check
-- raises an error, and main.lua starts the key afresh.

local VERSION = 1
local YEAR = 366 * 24 * 3600 * 1000000
local MAX_COUNT = 1e9

-- refusal is set when the server refuses a read, which is no fault of the value.
local refusal

local function read(...)
  local value = redis.pcall(...)
  if type(value) == 'table' then
    refusal = not string.find(value.err, 'WRONGTYPE') and value
    error(value)
  end
  return value
end

local function decode(format, value)
  local version, a, b, c = struct.unpack(format, value)
  assert(version == VERSION and #value == struct.size(format))
  return a, b, c
end

-- plausible allows for a clock that has stepped back, but not for ever.
local function plausible(instant)
  return instant >= 0 and instant <= now + YEAR
end

-- lifetime rounds nanoseconds up to the milliseconds of an expiry.
local function lifetime(span)
  return math.min(math.ceil(span / 1000000) + 1, 1e13)
end

local function save(key, life, format, a, b, c)
  redis.call('SET', key, struct.pack(format, VERSION, a, b, c), 'PX', lifetime(life))
  return life
end
