-- Reading requests from ARGV[1] and KEYS, and writing the reply. wire.go describes them.

local input, at, keys, nextKey = ARGV[1], 1, KEYS, 1
local ops, reply, replies = {}, { pack('>d', now), '' }, 1
local algorithms, loaded = { b = bucket, f = fixed_window, k = calendar, c = sliding_counter, l = sliding_log, i = in_flight }, {}

local function use(module)
  loaded[module] = loaded[module] or module()
  return loaded[module]
end

-- parseOp reads what all verbs have in common. A part that the op lacks is false or nil.
local function parseOp(i)
  -- Naming fields here sizes the table once.
  local op = ops[i] or { verb = 0, key = 0, algorithm = 0, optional = 0, tier = 0, penalty = 0, member = 0, cost = 0, capacity = 0 }
  local code, optional, tiered, penalised, listed, estimated
  op.verb, code, optional, tiered, penalised, listed, estimated, op.cost, op.capacity, at = unpackFrom('>c1c1BBBBBdd', input, at)
  op.algorithm, op.optional = algorithms[code] and use(algorithms[code]) or false, optional == 1
  op.tier, op.penalty, op.member = false, false, false
  if op.algorithm then
    at = op.algorithm.parse(op, input, at)
  end
  if tiered > 0 then
    op.tier, at = unpackFrom('s', input, at)
    op.watch, op.move = nil, nil
    if tiered == 2 then
      op.watch = {}
      op.watch.own, op.watch.calendar, at = unpackFrom('Bs', input, at)
    elseif tiered == 3 then
      op.move = {}
      op.move.lasts, op.move.instant, op.move.units, op.move.ticks, at = unpackFrom('>dddd', input, at)
    end
  elseif op.watch or op.move then
    op.watch, op.move = nil, nil
  end
  if penalised == 1 then
    op.penalty = {}
    op.penalty.first, op.penalty.max, op.penalty.forgive, at = unpackFrom('>ddd', input, at)
  end
  if listed == 1 then
    op.member, at = unpackFrom('c22', input, at)
  end
  if estimated == 1 then
    op.estimates = {}
    op.estimates.units, at = unpackFrom('>d', input, at)
  elseif op.estimates then
    op.estimates = nil
  end
  ops[i] = op
  return op
end

local function takeKeys(op)
  op.key, nextKey = keys[nextKey], nextKey + 1
  if op.tier then
    op.lastTierKey, op.tiersKey = keys[nextKey], op.tier ~= '' and keys[nextKey + 1]
    nextKey = nextKey + (op.tiersKey and 2 or 1)
    if op.watch and op.watch.own == 1 then
      op.watch.key, nextKey = keys[nextKey], nextKey + 1
    end
  end
  if op.penalty then
    op.penalty.key, nextKey = keys[nextKey], nextKey + 1
  end
  if op.member then
    op.list, nextKey = keys[nextKey], nextKey + 1
  end
  if op.estimates then
    op.estimates.key, nextKey = keys[nextKey], nextKey + 1
  end
end

-- check reports whether a key has room for a cost, and adds the state that it found to
-- the reply. A state that cannot be read starts afresh.
local function check(algorithm, op, cost)
  local readable, allowed, first, second, third = pcall(algorithm.check, op, cost)
  if serverError then
    error(serverError)
  elseif not readable then
    call('DEL', op.key)
    allowed, first, second, third = algorithm.check(op, cost)
  end
  allowed = allowed or cost == 0
  replies = replies + 1
  reply[replies] = pack('>BBddd', allowed and 1 or 0, readable and 0 or 1, first, second, third)
  return allowed
end
