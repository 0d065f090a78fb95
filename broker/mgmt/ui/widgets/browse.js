import { get, path } from '../core/api.js';
import { h } from '../core/dom.js';
import { count } from '../core/format.js';
import { setViewParams, viewParam } from '../core/view.js';
import { form } from './form.js';
import { button, card, empty, notice } from './layout.js';
import { message, shownBytes } from './messages.js';
import { causes, timeHint } from './past.js';

const pageSize = 10;

/** The parts of a filter, by the name that they have in the API and in the address. */
const filterParts = {
  routing_key: { name: 'filter_key', label: 'Routing key is' },
  header: { name: 'filter_header', label: 'Has header', hint: 'NAME or NAME=VALUE' },
  body: { name: 'filter_body', label: 'Body contains' },
};

/** @type {() => import('./fields.js').Field[]} They start at the filter in the address. */
export const filterFields = () => Object.entries(filterParts).map(([part, field]) => ({ ...field, value: viewParam(part) }));

/** @type {(values: Record<string, any>) => Record<string, string>} The filterFields that are filled in, under the API's names. */
export const filterOf = values => Object.fromEntries(
  Object.entries(filterParts).map(([part, field]) => [part, values[field.name]]).filter(([, text]) => text));

/**
 * Brings a form's filterFields up to date with the address.
 * @param {HTMLElement} parent
 * @returns {void}
 */
export function takeFilter(parent) {
  for (const { name, value } of filterFields()) parent.querySelector(`[name="${name}"]`).value = value;
}

/** @type {() => import('./fields.js').Field[]} In the address, past is "all" or a cause. */
const pastFields = () => [
  {
    name: 'past', label: 'Show', value: viewParam('past'),
    options: { '': 'What is in the queue', all: 'What has left', ...Object.fromEntries(Object.entries(causes).map(([cause, text]) => [cause, `Left: ${text}`])) },
  },
  { name: 'since', label: 'Of those, arrived since', hint: timeHint, value: viewParam('since') },
];

/** @returns {Record<string, string>} The address's choice among the messages that have left, under the API's names. */
function pastQuery() {
  const past = viewParam('past'), since = viewParam('since');
  return past ? { past: 'true', ...past !== 'all' && { left_as: past }, ...since && { since } } : {};
}

/** @typedef {{position: number, cursor?: string}} Start Where a page begins. A cursor stays with its message while the queue moves. */

/**
 * @param {string} vhost
 * @param {string} queue
 * @param {() => void} filtered Called when the user has browsed, and the filter is in the address.
 * @returns {HTMLElement}
 */
export function browseCard(vhost, queue, filtered) {
  const found = h('div.messages', { 'aria-live': 'polite' }), place = h('span.muted'), problem = h('div.problem');
  const fail = error => problem.replaceChildren(notice(error.message));
  const filter = () => filterOf(Object.fromEntries(filterFields().map(field => [field.name, field.value])));
  /** @type {Start[]} Of each page up to the one shown. */
  let starts = [];
  let next, shownPast, newest = 0;
  const show = async wanted => {
    const request = ++newest, messages = [], { position, cursor } = wanted.at(-1), query = { ...filter(), ...pastQuery(), limit: pageSize, truncate: shownBytes };
    let from = cursor ? { cursor } : { offset: position }, page;
    browseForm.elements.offset.value = position || '';
    pager.hidden = false;
    for (const step of [first, back, forward]) step.ariaDisabled = true;
    if (viewParam('past') !== shownPast) found.replaceChildren(); // or, after an error, they would pass for the other kind
    shownPast = viewParam('past');
    do { // a filter may leave the broker's pages empty
      page = await get(path`queues/${vhost}/${queue}/messages`, { ...query, ...from });
      if (request !== newest || !found.isConnected) return;
      messages.push(...page.messages);
      from = { cursor: page.next };
      place.textContent = `Searched ${count(page.position)} messages…`;
    } while (page.next && messages.length === 0);
    starts = wanted;
    next = { position: page.position, cursor: page.next };
    found.replaceChildren(...messages.map(m => message(vhost, m)));
    found.scrollTop = 0;
    if (messages.length === 0) found.append(empty('No messages were found.'));
    place.textContent = messages.length ? `Positions ${count(messages[0].position)} to ${count(messages.at(-1).position)}` : '';
    first.ariaDisabled = position === 0;
    back.ariaDisabled = !earlier();
    forward.ariaDisabled = !page.next;
  };
  const go = (wanted, changes) => {
    setViewParams({ ...changes, position: wanted.at(-1).position });
    problem.replaceChildren();
    return show(wanted);
  };
  // With a filter, only the pages that were seen tell where the one before begins.
  const earlier = () => {
    const [{ position }] = starts;
    if (starts.length > 1) return starts.slice(0, -1);
    return position > 0 && Object.keys(filter()).length === 0 && !viewParam('since') && [{ position: Math.max(position - pageSize, 0) }];
  };
  const turn = (label, to) => button(label, ({ target }) => {
    if (target.ariaDisabled !== 'true') go(to()).catch(fail);
  });
  const first = turn('Start of queue', () => [{ position: 0 }]), back = turn('Previous', earlier), forward = turn('Next', () => [...starts, next]);
  const pager = h('div.pager', { hidden: true }, place, h('div.actions', {}, first, back, forward));
  const browseForm = form({
    verb: 'Browse',
    fields: [...pastFields(), ...filterFields(), { name: 'offset', label: 'From position', type: 'number', hint: '0' }],
    submit: values => {
      const { past, offset = 0 } = values, since = values.since.trim();
      if (since && !past) throw new Error('A time chooses only among the messages that have left. Show those, or clear it.');
      const shown = go([{ position: offset }], { past, since, routing_key: '', header: '', body: '', ...filterOf(values) });
      filtered();
      return shown;
    },
  });
  if (viewParam('position') || viewParam('past')) show([{ position: Number(viewParam('position')) }]).catch(fail);
  return card('Browse messages', h('div.browse.wide', {}, browseForm, problem, found, pager));
}
