-- ARGV[1] is the claims of one or more requests, which are settled in order, each
-- request as one. wire.go describes them and the reply.

local PEEK, CHARGE, REFUND, LEAVE, FORGET = 0, 2, 3, 4, 5 -- 1 judges and strikes, but charges nothing
local STRICT_WINDOW = 7
local modules, loaded = { bucket, bucket, bucket, fixed_window, sliding_log, sliding_counter, sliding_log }, {}

local function use(module)
  loaded[module] = loaded[module] or module()
  return loaded[module]
end

local input, at, keys, keysTaken = ARGV[1], 1, KEYS, 0
local reply, replies = { pack('>d', now), '' }, 1

local function nextKey()
  keysTaken = keysTaken + 1
  return keys[keysTaken]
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

local function unblocked(strikes)
  local p = { key = nextKey() }
  p.first, p.max, p.forgive, at = parse('>ddd', input, at)
  local free = judge(use(penalty), p)
  if free and strikes then
    use(penalty).strike(p)
  end
  return free
end

-- A key's tiers are listed beside it, so that any instance can find them all.
local function charge(c)
  local life = c.algorithm.charge(c)
  if c.tiers then
    if type(try('SADD', c.tiers, c.tier)) == 'table' then
      call('DEL', c.tiers) -- it is not a set
      call('SADD', c.tiers, c.tier)
    end
    call('PEXPIRE', c.tiers, lifetime(math.max(life, (call('PTTL', c.tiers) - 2) * 1000000)))
  end
end

local claims, count, admitted = {}, 0, true
while at <= #input do
  count = count + 1
  -- Naming fields here sizes the table once.
  local c = claims[count] or { key = false, kind = false, algorithm = false, strict = false, tiers = false, admits = false, cost = 0, n = 0, per = 0 }
  claims[count] = c
  local verb, kind, last, dryRun, penalised, tiered
  verb, kind, last, dryRun, penalised, tiered, c.cost, c.n, c.per, c.size, c.x, c.y, at = parse('>BBBBBBdddddd', input, at)
  c.key, c.tiers = nextKey(), tiered == 1 and nextKey()
  if c.tiers then
    c.tier, at = parse('s', input, at)
  end
  if kind ~= c.kind then
    c.kind, c.algorithm, c.strict = kind, kind > 0 and use(modules[kind]), kind == STRICT_WINDOW
  end

  if verb == FORGET then
    call('DEL', c.key)
  elseif verb == REFUND or verb == LEAVE then
    judge(c.algorithm, c)
    pcall(c.algorithm.refund, c, verb == LEAVE) -- a damaged entry must not fail other requests
  else
    c.admits = judge(c.algorithm, c)
    if penalised == 1 then
      c.admits = unblocked(not c.admits and verb ~= PEEK) and c.admits
    end
    admitted = admitted and (c.admits or dryRun == 1)
  end

  if last == 1 then
    for i = 1, verb == CHARGE and admitted and count or 0 do
      if claims[i].admits and claims[i].cost > 0 then
        charge(claims[i])
      end
    end
    count, admitted = 0, true
  end
end
return table.concat(reply)
