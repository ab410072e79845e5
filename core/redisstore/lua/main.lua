-- The requests run in order, each as one.

while at <= #input do
  local times, count, adjusts, bounded
  times, count, adjusts, bounded, at = unpackFrom('>BI4BB', input, at)
  local adjuster = adjusts == 1 and use(adjust)
  for i = 1, count do
    local op = parseOp(i)
    if adjuster then
      adjuster.parse(op)
    end
  end
  if bounded == 1 then -- by the periods that Go has worked out for its calendars
    local from, to, keyCount, stateCount
    from, to, keyCount, stateCount, at = unpackFrom('>dddd', input, at)
    if now < from or now >= to then -- pass over its keys, and leave its states blank
      nextKey, replies = nextKey + times * keyCount, replies + 1
      reply[replies] = string.rep(pack('>BBddd', 0, 0, 0, 0, 0), times * stateCount)
      times = 0
    end
  end
  local run = adjuster and adjuster.run or decide
  for _ = 1, times do
    run(count)
  end
end
return table.concat(reply)
