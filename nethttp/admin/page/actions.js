// This part looks clients up, and unblocks them.

let pending = false;
// freed is the last unblocking that worked, so that a repeat does not seem to undo it.
let freed = {};

// say shows lines of a tone and a text. Under a form that is out of sight, nobody would read them.
function say(...lines) {
  byId('message').replaceChildren(...lines.filter(Boolean).map(([tone, text]) => element('p', tone === 'whom' ? tone : `banner ${tone}`, text)));
  if (lines.length) byId('message').scrollIntoView({ block: 'nearest' });
}

// Buttons are never disabled, since that would take their focus.
function setPending(on) {
  pending = on;
  document.body.classList.toggle('pending', on);
  form.setAttribute('aria-busy', on);
  form.querySelectorAll('input').forEach(input => { input.readOnly = on; });
}

const sameKey = (a, b) => a.guard === b.guard && a.rule === b.rule && a.key === b.key;

// agreed asks before usage is forgotten that blocks nothing, or that a customer may have to pay for.
function agreed(rows) {
  const losses = rows.filter(s => !stops(s) || !s.limit || s.algorithm === 'calendar' || s.debt).map(s =>
    `${s.key} under ${nameOf(s)}: ${s.debt ? `its debt of ${s.debt.toLocaleString()}` : 'its usage so far'} is forgotten, and it gets all ${s.capacity?.toLocaleString() ?? 'its allowance'} back.`);
  return losses.length === 0 || confirm(`Clear this? It cannot be undone.\n\n${losses.join('\n')}`);
}

function buttonCell(verb, client, target) {
  const button = element('button', '', verb);
  button.setAttribute('aria-label', `${verb} ${target.key} under ${nameOf(target)}`);
  button.title = button.getAttribute('aria-label');
  button.onclick = event => {
    if (pending || event.detail > 1) return; // a double click's second half may land on another row
    if (!byId('result').contains(button)) { // it is in a list, far from the form, which may name somebody else
      fillForm(client);
      byId('message').focus({ preventScroll: true });
      form.parentNode.scrollIntoView();
    }
    act(client, rows => rows.filter(s => sameKey(s, target)).slice(0, 1));
  };
  return element('td', 'action', button);
}

const lookUp = client => call({ action: 'lookup' }, client);

function show(client, report) {
  const rows = rowsOf(report), focused = document.activeElement;
  fill(byId('standings'), rows, s => [client, s.guard, s.rule, s.key, s.limit, s.member && s.effect], s => [
    element('td', s.effect === 'otherPlan' ? 'title other-plan' : 'title', nameOf(s), ...tags({ 'dry run': s.dryRun })),
    standingCell(s), keyCell(s.key, placeOf(s) || s.fallback && 'for requests with no key'), limitCell(s, planTag(s)), leftCell(s), backCell(s, report.at),
    s.clearable && !s.dryRun && s.effect !== 'otherPlan' ? buttonCell(stops(s) ? 'Unblock' : 'Reset', client, s) : cell(),
  ]);
  byId('standings').hidden = rows.length === 0;
  byId('plans').hidden = !rows.some(s => s.effect === 'otherPlan');
  byId('notes').replaceChildren(...notesOf(client, report).map(note => element('li', '', note)));
  byId('result').hidden = false;
  if (!focused.isConnected) byId('message').focus({ preventScroll: true });
}

// outcomeOf goes by what a lookup finds afterwards, not by what was asked for.
function outcomeOf(client, cleared, report) {
  const id = JSON.stringify(client);
  if (cleared.length === 0) return freed.id === id && !report.standings.some(stops) ? `Already cleared at ${clock(freed.at)}.` : 'Nothing was changed.';
  freed = { id, at: report.at };
  const what = [...Map.groupBy(cleared, s => s.key)].map(([key, rows]) => `${key} under ${namesOf(rows)}`).join('; ');
  const left = [...report.standings.filter(stops), ...report.denials.filter(d => d.stands)];
  const verb = cleared.some(stops) && !left.some(s => cleared.some(c => c.guard === s.guard)) ? 'Unblocked' : 'Cleared';
  return `${verb} ${what}${cleared.some(s => s.local) ? ', in this instance\'s memory' : ''}.`;
}

// act looks a client up. If choose is given, it first clears those of the rows that choose picks.
async function act(client, choose) {
  if (pending) return;
  const cleared = [];
  let clearing;
  setPending(true);
  say(['quiet', choose ? 'Unblocking…' : 'Looking up…']);
  if (!byId('result').contains(document.activeElement)) byId('result').hidden = true;
  try {
    let report = await lookUp(client);
    const chosen = choose?.(rowsOf(report).filter(s => s.clearable)) ?? [];
    for (clearing of agreed(chosen) ? chosen : []) {
      if (cleared.some(s => sameKey(s, clearing))) continue;
      await call({ action: 'unblock' }, { ...client, guard: clearing.guard, rule: clearing.rule, shownKey: clearing.key });
      cleared.push(clearing);
    }
    clearing = null;
    if (cleared.length) report = await lookUp(client);
    show(client, report);
    say(['whom', whomOf(client, report)], choose && ['quiet', outcomeOf(client, cleared, report)],
      ...verdictsOf(report).map(([tone, text]) => [tone, choose ? text.replace(/^Blocked/, 'Still blocked') : text]));
  } catch (error) {
    if (byId('result').contains(document.activeElement)) byId('message').focus({ preventScroll: true });
    byId('result').hidden = true;
    say(['bad', sentences(`Failed: ${error.message.replace(/\.$/, '')}.`, cleared.length && `Cleared so far: ${namesOf(cleared)}.`,
      clearing ? `${nameOf(clearing)} may or may not be cleared: look up again.` : choose && !cleared.length && 'Nothing was changed.')]);
  }
  setPending(false);
}

// A result must not stand under another client's name.
form.oninput = () => {
  byId('result').hidden = true;
  say();
};

form.onsubmit = event => {
  event.preventDefault();
  const client = clientInForm();
  if (Object.keys(client).length === 0) say(['warn', 'Fill in a field first.']);
  else act(client, event.submitter.value === 'unblock' ? rows => rows.filter(stops) : undefined);
};
