-- A decision; see store.Apply. It checks each op, gives strikes, and charges all or none.

local PEEK, STRIKE_ONLY, CHARGE_ONLY, CHARGE = 'p', 's', 'o', 'c'

local function decide(count)
  local admitted, moving = true, false
  for i = 1, count do
    local op = ops[i]
    takeKeys(op)
    op.allowed = check(op.algorithm, op, op.cost)
    if op.watch then
      moving = moving or use(tiers).mayMove(op)
    elseif op.move and op.verb ~= PEEK then
      use(tiers).move(op)
    end
    local usedUp = not op.allowed
    if op.estimates then
      check(use(estimates), op.estimates)
      usedUp = usedUp and not use(estimates).couldFree(op.estimates, op.count + op.cost - op.capacity)
    end
    if op.penalty then
      local free = check(use(penalty), op.penalty)
      if free and usedUp and (op.verb == CHARGE or op.verb == STRIKE_ONLY) then
        local ttl = use(penalty).strike(op.penalty)
        if op.member then
          pcall(use(members).add, op.list, op.member, ttl) -- a list that cannot be written must not fail a request
        end
      end
      op.allowed = op.allowed and free
    end
    admitted = admitted and (op.allowed or op.optional)
  end
  if moving then
    admitted, reply[replies] = false, pack('>BBddd', 0, 2, 0, 0, 0)
  end
  for i = 1, admitted and count or 0 do
    local op = ops[i]
    if op.allowed and op.cost > 0 and (op.verb == CHARGE or op.verb == CHARGE_ONLY) then
      local ttl = op.algorithm.charge(op)
      if op.estimates and op.estimates.units > 0 then
        use(estimates).add(op.estimates, op.ends)
      end
      if op.tier then
        use(tiers).charged(op, ttl)
      end
      if op.member then
        pcall(use(members).add, op.list, op.member, ttl)
      end
    end
  end
end
