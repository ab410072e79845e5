// This part sums a lookup up, in one line for each guard. Green is kept for a request that will pass.

const outages = {
  LimitLocally: 'Meanwhile each instance counts on its own, so clients may get more than their limits.',
  FailOpen: 'Meanwhile requests are let through. What they use of a quota is added afterwards.',
  FailClosed: 'Meanwhile requests are refused with a 503.',
};

const backlogOf = ({ backlog }) => `This instance has a backlog: usage of ${count(backlog, 'key')} that the store has yet to receive.`;

const howToCheck = ({ keyedBy }) => keyedBy.endsWith('+ device') ? 'Leave Address empty'
  : `Add the ${keyedBy.replace(/\bip\b/g, 'address').replace(/\b(api-key|bearer)\b/g, 'API key').replaceAll('+', 'and')}`;

function whyItStays(s) {
  if (s.global) return `${nameOf(s)} is shared by everybody, and cannot be lifted here.`;
  if (s.algorithm === 'blocked') return `${nameOf(s)} admits nothing, and only the application can change that.`;
  return slotsOnly(s) && `${nameOf(s)} opens when a request in progress ends; unblocking leaves those alone.`;
}

function whyItMayRecur(d, unchecked) {
  const denied = `At ${clock(d.last)}, ${nameOf(d)} denied this client`;
  const rule = unchecked.find(rule => rule.rule === d.rule);
  if (rule) return `${denied} as ${d.key}. That rule was not checked. ${howToCheck(rule)} to check or lift it.`;
  if (d.limit === 'blocked') return `At ${clock(d.last)} this client was on a blocked plan under ${nameOf(d)}. Only the application can change that, or tell whether it still is.`;
  if (d.tooCostly) return `${denied}, for a request that costs more than ${d.limit} can ever admit. Unblocking does not change that.`;
  return `${denied}. It has some room now, but its next request may need more.`;
}

// verdictOf is given one guard's part of a report.
function verdictOf(guard, { standings, unchecked, denials, troubles: [trouble] }) {
  const rows = rowsOf({ standings }).filter(s => !s.dryRun);
  const having = effect => rows.filter(s => s.effect === effect);
  const reasons = sentences(...new Set(rows.filter(stops).map(whyItStays)));
  const outage = trouble?.outagePolicy && `The store of ${guard} is not answering, so the fleet's counts are not known. ${outages[trouble.outagePolicy]}`;
  const warn = text => ['warn', sentences(text, outage)];
  const recurring = denials.filter(d => d.stands).slice(0, 3), unsure = unchecked.filter(rule => rule.unsure);
  const tiered = rows.filter(s => s.tiered);

  if (trouble?.error) return ['bad', outage || `${guard} could not be checked, and its requests may fail too: ${trouble.error}.`];
  if (having('denies').length) return ['bad', sentences(`Blocked by ${namesOf(having('denies'))}.`, reasons, outage)];
  if (recurring.length) return warn(sentences(...recurring.map(d => whyItMayRecur(d, unchecked))));
  if (having('mayNotFit').length) return warn(`${namesOf(having('mayNotFit'))} has some room, but a request may cost more than is left.`);
  if (having('mayDeny').length) return warn(`It may be blocked by ${namesOf(having('mayDeny'))}: that depends on its plan or its key, which only the application knows.`);
  if (having('challenges').length) return warn(sentences(`Not blocked, but ${namesOf(having('challenges'))} asks for a challenge at sign-in.`, reasons));
  if (having('distrusts').length) return warn(`Not blocked by ${guard}, but the account's trusted devices count as unknown.`);
  if (outage) return warn();
  if (standings.some(s => s.degraded)) return warn(`The store of ${guard} did not answer. Look up again.`);
  if (tiered.length) return ['quiet', `No block was found, but ${namesOf(tiered)} takes its limit from each request, so the client's plan is not known here.`];
  if (unsure.length) return ['quiet', `No block was found, but one could be in ${namesOf(unsure)}, which was not checked. ${howToCheck(unsure[0])} to be sure.`];
  return ['good', `Nothing in ${guard} blocks this client${unchecked.length ? ', as far as was checked' : ''}.`];
}

// verdictsOf leaves out a guard that nothing in the form is a key of.
function verdictsOf(report) {
  const guards = new Set([...report.standings, ...report.troubles.filter(t => t.error)].map(s => s.guard));
  const partOf = guard => Object.fromEntries(['standings', 'unchecked', 'denials', 'troubles'].map(list => [list, report[list].filter(s => s.guard === guard)]));
  return guards.size ? [...guards].map(guard => verdictOf(guard, partOf(guard))) : [['quiet', 'No rule counts anything under what was given.']];
}
