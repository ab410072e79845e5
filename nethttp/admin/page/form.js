// This part makes the form, from the fields that the guards' rules are keyed by.

const form = byId('client');
const labels = { account: 'Account', apiKey: 'API key or token', user: 'User', address: 'Address', route: 'Route', device: 'Device' };
const examples = { account: 'ann@example.com', address: '203.0.113.7' };
const inputs = () => [...form.querySelectorAll('input')];

function revealButton(input, label) {
  const button = Object.assign(element('button', '', 'Show'), { type: 'button', title: `Show or hide: ${label}` });
  button.onclick = () => {
    input.type = input.type === 'password' ? 'text' : 'password';
    button.textContent = input.type === 'password' ? 'Show' : 'Hide';
  };
  return button;
}

// inputFor returns the input for one part of a client, and adds it if the form lacks it.
function inputFor({ field, name, masked }) {
  const id = field === 'named' ? `named.${name}` : field, label = labels[field] ?? name;
  const old = inputs().find(input => input.name === id);
  if (old) return old;
  const input = Object.assign(element('input', ''), { name: id, placeholder: examples[field] ?? '', spellcheck: false, autocapitalize: 'off' });
  if (masked) Object.assign(input, { type: 'password', autocomplete: 'new-password' });
  const place = other => [...Object.keys(labels), 'named'].indexOf(other.name.split('.')[0]);
  const next = inputs().find(other => place(other) > place(input))?.closest('.field');
  byId('fields').insertBefore(element('div', 'field', element('label', '', label, input), masked && revealButton(input, label)), next ?? null);
  return input;
}

function clientInForm() {
  const client = {};
  for (const { name, value } of inputs().filter(input => input.value.trim())) {
    if (name.startsWith('named.')) client.named = { ...client.named, [name.slice('named.'.length)]: value };
    else client[name] = value;
  }
  return client;
}

function fillForm({ named = {}, ...client }) {
  form.reset();
  Object.entries(client).forEach(([field, value]) => { inputFor({ field }).value = value; });
  Object.entries(named).forEach(([name, value]) => { inputFor({ field: 'named', name }).value = value; });
}

// whomOf names a client by its keys as the service read them, so secrets are masked.
function whomOf(client, report) {
  const parts = new Set(report.standings.filter(s => !s.global).flatMap(s => s.key.split(' + ')));
  return `Result for ${[...parts].join(', ') || client.address || 'the client in the form'}`;
}
