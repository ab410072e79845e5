// This part puts a lookup's report into words.

function duration(seconds) {
  if (seconds <= 59) return `${Math.ceil(seconds)} s`;
  const minutes = Math.ceil(seconds / 60);
  const parts = { d: Math.floor(minutes / 1440), h: Math.floor(minutes / 60) % 24, min: minutes % 60 };
  return Object.entries(parts).filter(([, n]) => n).map(([unit, n]) => `${n}\u00a0${unit}`).join(' ');
}

// moment rounds up, except that a period ends on the minute, and the clocks may be a little apart.
function moment(from, seconds, algorithm) {
  const round = algorithm === 'calendar' ? Math.round : Math.ceil;
  const time = new Date(round((from + seconds * 1000) / 60000) * 60000);
  const today = time.toDateString() === new Date(from).toDateString();
  return time.toLocaleString([], { hour: 'numeric', minute: '2-digit', ...!today && { day: 'numeric', month: 'short' } });
}

// rowsOf puts what stops the client first. An account's pairs are freed together, so they share a row.
function rowsOf({ standings }) {
  const rank = s => s.dryRun ? 5 : { denies: 0, deniedLately: 1, mayNotFit: 1, mayDeny: 1, challenges: 2, distrusts: 3, otherPlan: 6 }[s.effect] ?? 4;
  const groups = Map.groupBy(standings, s => JSON.stringify([s.guard, s.rule, s.key, s.limit, s.effect]));
  return [...groups.values()].map(all => ({ ...all[0], places: all.length })).sort((a, b) => rank(a) - rank(b));
}

const nameOf = s => `${s.guard} › ${s.rule}`;
const namesOf = rows => [...new Set(rows.map(nameOf))].join(', ');
const stops = s => !s.dryRun && !['allows', 'unknown', 'uncounted', 'otherPlan'].includes(s.effect);
const slotsOnly = s => s.algorithm === 'in-flight' && !s.clearable;
const placeOf = s => s.member && (s.member === 'address' ? `from ${count(s.places, 'address', 'addresses')}` : `on ${count(s.places, 'device')}`);

function standingCell(s) {
  const wait = s.retryAfterSeconds ? ` for ${duration(s.retryAfterSeconds)}` : '';
  if (s.dryRun && !['unknown', 'otherPlan'].includes(s.effect)) return cell(tag('quiet', s.effect === 'challenges' ? 'would challenge' : s.blocked ? 'would deny' : 'open'));
  switch (s.effect) {
    case 'denies': return cell(tag('bad', slotsOnly(s) ? 'full until one ends' : 'blocked' + wait));
    case 'mayDeny': return cell(tag('warn', s.fallback ? 'blocked if it sends no key' : 'may be blocked'));
    case 'deniedLately': return cell(tag('warn', 'denied in the last minute'));
    case 'mayNotFit': return cell(tag('warn', 'may be too little'));
    case 'uncounted': return cell(tag('warn', 'not counted'));
    case 'unknown': return cell(tag('quiet', 'not known'));
    case 'challenges': return cell(tag('warn', 'challenged'));
    case 'distrusts': return cell(tag('warn', 'devices not trusted' + wait));
    case 'otherPlan': return cell(tag('quiet', 'another plan'));
    default: return cell(tag(s.tiered || s.degraded ? 'quiet' : '', 'open'));
  }
}

const planTag = s => s.lastCharged ? tag('plan', 'last charged plan') : s.tiered && s.effect !== 'otherPlan' && tag('quiet', 'plan not known');

function leftCell(s) {
  if (s.algorithm === 'blocked') return cell('nothing');
  if (s.algorithm === 'unlimited') return cell('no limit');
  if (s.remaining === undefined) return cell();
  const note = slotsOnly(s) ? `${(s.capacity - s.remaining + (s.debt ?? 0)).toLocaleString()} in progress` : s.debt && `${s.debt.toLocaleString()} in debt`;
  return cell(`${s.remaining.toLocaleString()} of ${s.capacity.toLocaleString()}`, small(note));
}

function backCell(s, at) {
  if (s.remaining === undefined) return cell();
  if (!s.resetAfterSeconds) return cell(slotsOnly(s) && s.remaining < s.capacity && 'as requests end');
  const prefix = s.algorithm === 'calendar' ? 'new period in' : 'in';
  return cell(moment(at, s.resetAfterSeconds, s.algorithm), small(`${prefix} ${duration(s.resetAfterSeconds)}`));
}

// A mistyped key looks just like a client with its whole allowance.
const isUnseen = report => report.denials.length === 0 && report.standings.every(s => s.global || !s.degraded && !s.clearable && !stops(s) && s.remaining === s.capacity)
  && report.troubles.length === 0;

function notesOf(client, report) {
  const stopping = report.standings.filter(stops);
  const needs = Map.groupBy(report.unchecked, rule => rule.keyedBy);
  const latest = report.denials.toSorted((a, b) => new Date(b.last) - new Date(a.last)).slice(0, 3);
  return [
    isUnseen(report) && 'No usage is counted for this client now. If you expected some, check the spelling.',
    stopping.some(s => s.member === 'address') && 'The addresses may be a guesser\'s, and Unblock frees them all. Add the customer\'s address to see and free only theirs.',
    client.account && client.address && report.standings.some(s => s.rule === 'pair') && 'The account was checked at this address only. Leave Address empty to see its blocks elsewhere.',
    stopping.some(s => s.sparesDevices) && !stopping.some(s => s.member === 'device') && 'These sign-in rules do not stop a trusted device, which has signed in to this account before and has its own limits.',
    needs.size > 0 && `Not checked: ${[...needs].map(([key, rules]) => `${namesOf(rules)} (by ${key})`).join('; ')}.`,
    ...report.troubles.filter(t => t.backlog).map(t => `${t.guard}: ${backlogOf(t)}`),
    ...latest.map(d => `This instance last denied ${d.key} at ${clock(d.last)}, under ${nameOf(d)} (${d.limit}).`),
    `As of ${clock(report.at)}. Times are in your zone, ${Intl.DateTimeFormat().resolvedOptions().timeZone}.`,
  ].filter(Boolean);
}
