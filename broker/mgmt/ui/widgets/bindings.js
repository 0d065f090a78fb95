import { find, lengthOf, path, send } from '../core/api.js';
import { h } from '../core/dom.js';
import { checkArguments, keepIdleField, routingType } from './arguments.js';
import { ask } from './dialog.js';
import { badge, button, pairs } from './layout.js';
import { exchangeLink, queueLink } from './links.js';
import { list } from './list.js';
import { unbindButton } from './losses.js';
import { buttonColumn } from './table.js';

/** @type {(b: object) => string} */
const between = b => path`bindings/${b.vhost}/e/${b.source}/${b.destination_type[0]}/${b.destination}`;

/** @type {Record<string, import('./table.js').Column>} */
const ends = {
  source: { title: 'From exchange', field: 'source', kind: 'prose', cell: b => exchangeLink(b.vhost, b.source) },
  destination: {
    title: 'To', field: 'destination', kind: 'prose',
    cell: b => [(b.destination_type === 'queue' ? queueLink : exchangeLink)(b.vhost, b.destination), ' ', badge(b.destination_type)],
  },
};

/**
 * @param {string} source An API path.
 * @param {'source' | 'destination'} end The one to show.
 * @returns {HTMLElement}
 */
export function bindingList(source, end) {
  return list({
    source, none: 'No bindings.', key: b => [between(b), b.properties_key],
    columns: [
      ends[end],
      { title: 'Routing key', field: 'routing_key', kind: 'prose', cell: b => h('code', {}, b.routing_key) },
      { title: 'Arguments', cell: b => pairs(b.arguments) },
      buttonColumn(b => b.source && unbindButton(b, between(b) + path`/${b.properties_key}`)),
    ],
  });
}

/** @type {import('./fields.js').Field} */
const argumentsField = {
  name: 'arguments', label: 'Arguments, for a headers exchange', type: 'table', noun: 'header',
  common: [{ name: 'x-match', label: 'Match', options: { '': 'Default (all)', all: 'all', any: 'any', 'all-with-x': 'all-with-x', 'any-with-x': 'any-with-x' } }],
};

/**
 * @param {object} x An exchange.
 * @param {object} given The arguments of a binding from it.
 * @returns {string[]} The names of those that it routes by.
 */
function matchedArguments(x, given) {
  if (routingType(x) !== 'headers') return [];
  const withX = String(given['x-match']).endsWith('-with-x');
  return ['x-match', ...Object.keys(given).filter(name => withX || !name.startsWith('x-'))];
}

/**
 * @param {object} b
 * @returns {Promise<string>} What happened.
 */
async function bind(b) {
  const x = await find(path`exchanges/${b.vhost}/${b.source}`);
  const destination = await find(path`${b.destination_type}s/${b.vhost}/${b.destination}`);
  if (!x) throw new Error(`There is no exchange ${b.source} in virtual host ${b.vhost}.`);
  if (!destination) throw new Error(`There is no ${b.destination_type} ${b.destination} in virtual host ${b.vhost}.`);
  const note = checkArguments(b, matchedArguments(x, b.arguments));
  // The API answers alike whether or not the binding is new.
  const before = await lengthOf(between(b));
  await send('POST', between(b), { routing_key: b.routing_key, arguments: b.arguments });
  if (await lengthOf(between(b)) === before) return `That binding of ${b.destination} to ${b.source} already existed. Nothing was changed.`;
  return `Bound ${b.destination} to ${b.source}.${note}`;
}

/**
 * @param {object} known The vhost and one end of a binding. The form asks for the rest.
 * @returns {HTMLElement}
 */
export function bindButton(known) {
  const otherEnd = known.source
    ? [{ name: 'destination_type', label: 'To a', options: ['queue', 'exchange'] }, { name: 'destination', label: 'Named', required: true }]
    : [{ name: 'source', label: 'From exchange', required: true }];
  return button('Add binding', () => ask({
    title: 'Add binding', verb: 'Bind',
    fields: [...otherEnd, { name: 'routing_key', label: 'Routing key' }, argumentsField, keepIdleField],
    submit: values => bind({ ...known, ...values }),
  }));
}
