-- The changes that are not decisions; see store.Adjustment.

local REFUND, CANCEL, DEBIT, DELETE, LIST, MARK = 'r', 'x', '+', 'd', 'L', 'm'
local RENEW, RELEASE, REVOKE = 'N', 'R', 'M'

-- parse reads the fields that only one verb has.
local function parse(op)
  if op.verb == REFUND or op.verb == CANCEL or op.verb == DEBIT then
    op.receipt, op.receiptNanos, at = unpackFrom('>dd', input, at)
  elseif op.verb == LIST then
    op.newMember, op.listFor, at = unpackFrom('>c22d', input, at)
  elseif op.verb == MARK then
    op.number, op.keepFor, at = unpackFrom('>dd', input, at)
  end
end

-- A mark's key holds its sender's latest number; see remote.Mark.
local mark = {}

function mark.check(op)
  local value = read('GET', op.key)
  return not value or decode('>Bd', 9, value) < op.number, 0, 0, 0
end

-- changeUsage returns how long the state now lives, if it has grown.
local function changeUsage(op)
  if op.verb == DEBIT then
    return op.cost > 0 and (op.receipt == 0 or now < op.receipt) and op.algorithm.debit(op)
  elseif op.verb == RENEW then
    return op.algorithm.charge(op)
  elseif op.verb == RELEASE or op.verb == REVOKE then
    op.algorithm.release(op, op.verb == REVOKE)
  else
    pcall(op.algorithm.refund, op, op.verb == CANCEL) -- a damaged entry must not fail other requests
    if op.member then
      pcall(use(members).removeIfFresh, op)
    end
  end
end

-- refuseIfMoving changes nothing, not even a mark, if a key may be on another calendar; see move.go.
local function refuseIfMoving(count)
  local moving, states = false, 0
  for i = 1, count do
    local op = ops[i]
    moving = moving or op.watch and use(tiers).mayMove(op)
    states = states + ((op.verb == LIST or op.verb == DELETE) and 0 or 1)
  end
  if moving then
    replies = replies + 1
    reply[replies] = string.rep(pack('>BBddd', 0, 2, 0, 0, 0), states)
  end
  return moving
end

-- run only reads the keys of a request whose mark it has seen.
local function run(count)
  for i = 1, count do
    takeKeys(ops[i])
  end
  if refuseIfMoving(count) then
    return
  end
  local isNew = true
  for i = 1, count do
    local op = ops[i]
    if op.verb == MARK then
      isNew = check(mark, op)
      if isNew then
        save(op.key, op.keepFor, '>Bd', op.number)
      end
    elseif op.verb == LIST then
      pcall(use(members).add, op.key, op.newMember, op.listFor)
    elseif op.verb == DELETE then
      call('DEL', op.key)
      if op.member then
        tryCall('ZREM', op.list, op.member)
      end
    else
      check(op.algorithm, op, 0)
      local ttl = isNew and changeUsage(op)
      if isNew and op.estimates then
        pcall(use(estimates).settle, op.estimates) -- the next decision finds any damage
      end
      if ttl and op.tier then
        use(tiers).extend(op, ttl)
      end
    end
  end
end

return { parse = parse, run = run }
