import { get } from '../core/api.js';
import { h } from '../core/dom.js';
import { count } from '../core/format.js';
import { live } from '../core/live.js';
import { can } from '../core/user.js';
import { setViewParams, viewParam } from '../core/view.js';
import { auditPeriod, eventTable } from '../widgets/events.js';
import { form } from '../widgets/form.js';
import { button, card, pageHead } from '../widgets/layout.js';

const firstLimit = 100, lastLimit = 2000;
const minute = 60_000;

/** Each is a whole type, or the first words of several. */
const types = [
  'queue', 'queue.purged', 'queue.deleted', 'messages', 'move', 'exchange', 'binding', 'policy', 'parameter', 'shovel', 'federation',
  'vhost', 'user', 'user.authentication.failure', 'permission', 'connection', 'channel', 'node', 'cluster', 'backup',
];

/**
 * @param {string} ms From the address, which has Unix times so that a link means the same everywhere.
 * @returns {string} For an input, in the browser's time zone.
 */
function localTime(ms) {
  const time = new Date(Number(ms || NaN));
  const shifted = new Date(time - time.getTimezoneOffset() * minute);
  return shifted.toJSON()?.slice(0, 16) ?? '';
}

/** @returns {import('../widgets/fields.js').Field[]} Named as in the address and in the API. */
function searchFields() {
  const typeOptions = Object.fromEntries(['', ...types, viewParam('type')].map(type => [type, type || 'Any']));
  return [
    { name: 'text', label: 'Any text' }, { name: 'type', label: 'Event', options: typeOptions },
    { name: 'name', label: 'Object’s name' }, { name: 'vhost', label: 'Virtual host' }, { name: 'user', label: 'Done by' },
    { name: 'since', label: 'From', type: 'datetime-local' }, { name: 'until', label: 'To', type: 'datetime-local' },
  ].map(field => ({ ...field, value: field.type ? localTime(viewParam(field.name)) : viewParam(field.name) }));
}

/** @returns {Node[]} */
export function auditPage() {
  const fields = searchFields();
  const load = () => get('audit', { ...Object.fromEntries(fields.map(({ name }) => [name, viewParam(name)])), limit: viewParam('limit') || firstLimit });
  const show = changes => {
    setViewParams(changes);
    return results.refresh();
  };
  const older = shown => shown < lastLimit
    ? button('Show older events', () => show({ limit: Math.min(2 * shown, lastLimit) }))
    : h('span.muted', {}, 'Narrow the search to see older ones.');
  const results = live(load, answer => [
    eventTable(answer, 'No event that is still kept matches.'),
    answer.more && h('footer.pager', {}, h('span.muted', {}, `The newest ${count(answer.events.length)}`), older(answer.events.length)),
  ], auditPeriod);
  // "To" includes the whole of its minute.
  const submit = ({ since, until, ...rest }) => show({ ...rest, since: since && Date.parse(since), until: until && Date.parse(until) + minute - 1, limit: '' });
  return [
    pageHead('Audit', `Who changed what, when and from where${can('monitoring') ? '' : ', in your virtual hosts'}.`),
    h('section.card.wide.search', {}, form({ verb: 'Search', fields, submit })),
    card('Events', results),
  ];
}
