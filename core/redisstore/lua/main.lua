-- ARGV[1] is one or more requests, which are settled in order, each as one.
-- wire.go describes them and the reply.

local PEEK, CHARGE, REFUND, LEAVE, FORGET = 0, 2, 3, 4, 5 -- 1 judges and strikes, but charges nothing
local STRICT_WINDOW = 7
local modules, loaded = { bucket, bucket, bucket, fixed_window, sliding_log, sliding_counter, sliding_log }, {}

local function use(module)
  loaded[module] = loaded[module] or module()
  return loaded[module]
end

local input, at, keys, nextKey = ARGV[1], 1, KEYS, 1
local claims, reply, replies = {}, { pack('>d', now), '' }, 1

local function readClaim(i)
  -- Naming fields here sizes the table once.
  local c = claims[i] or { verb = 0, key = false, algorithm = false, strict = false, tier = false, penalty = false, cost = 0, n = 0, per = 0 }
  local kind, penalised, tiered
  c.verb, kind, c.dryRun, penalised, tiered, c.cost, c.n, c.per, c.size, c.x, c.y, at = parse('>BBBBBdddddd', input, at)
  c.algorithm, c.strict, c.tier, c.penalty = kind > 0 and use(modules[kind]), kind == STRICT_WINDOW, false, penalised == 1 and {}
  if tiered == 1 then
    c.tier, at = parse('s', input, at)
  end
  if c.penalty then
    c.penalty.first, c.penalty.max, c.penalty.forgive, at = parse('>ddd', input, at)
  end
  claims[i] = c
end

-- judge reports a key's state, and starts it afresh if it cannot be read.
local function judge(algorithm, c)
  local readable, admits, x, y, z = pcall(algorithm.judge, c)
  if refusal then
    error(refusal)
  elseif not readable then
    call('DEL', c.key)
    admits, x, y, z = algorithm.judge(c)
  end
  admits = admits or c.cost == 0
  replies = replies + 1
  reply[replies] = pack('>BBddd', admits and 1 or 0, readable and 0 or 1, x, y, z)
  return admits
end

local function unblocked(p, strikes)
  p.key, nextKey = keys[nextKey], nextKey + 1
  local free = judge(use(penalty), p)
  if free and strikes then
    use(penalty).strike(p)
  end
  return free
end

-- A key's tiers are listed beside it, so that any instance can find them all.
local function listTier(c, life)
  if type(try('SADD', c.tiers, c.tier)) == 'table' then
    call('DEL', c.tiers) -- it is not a set
    call('SADD', c.tiers, c.tier)
  end
  call('PEXPIRE', c.tiers, lifetime(math.max(life, (call('PTTL', c.tiers) - 2) * 1000000)))
end

-- settle takes the next keys for a request's claims, and charges all or none.
local function settle(count)
  local charges = claims[1].verb == CHARGE
  for i = 1, count do
    local c = claims[i]
    c.key, nextKey = keys[nextKey], nextKey + 1
    if c.tier then
      c.tiers, nextKey = keys[nextKey], nextKey + 1
    end
    if c.verb < REFUND then
      c.admits = judge(c.algorithm, c)
      if c.penalty then
        c.admits = unblocked(c.penalty, not c.admits and c.verb ~= PEEK) and c.admits
      end
      charges = charges and (c.admits or c.dryRun == 1)
    elseif c.verb == FORGET then
      call('DEL', c.key)
    else
      judge(c.algorithm, c)
      pcall(c.algorithm.refund, c, c.verb == LEAVE) -- a damaged entry must not fail other requests
    end
  end
  for i = 1, charges and count or 0 do
    local c = claims[i]
    local life = c.admits and c.cost > 0 and c.algorithm.charge(c)
    if life and c.tier then
      listTier(c, life)
    end
  end
end

while at <= #input do
  local times, count
  times, count, at = parse('>BI4', input, at)
  for i = 1, count do
    readClaim(i)
  end
  for _ = 1, times do
    settle(count)
  end
end
return table.concat(reply)
