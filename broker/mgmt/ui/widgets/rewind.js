// What brings back messages that have left a queue: a rewind, and the undo of a purge.
import { get, path } from '../core/api.js';
import { h } from '../core/dom.js';
import { count, duration, moment, plural } from '../core/format.js';
import { viewParam } from '../core/view.js';
import { filterFields, filterOf } from './browse.js';
import { ask, confirmLoss } from './dialog.js';
import { button, paragraphs } from './layout.js';
import { awaitMove, dryRun, risksAt, selectionOf, startMove } from './moveplan.js';
import { causes, timeHint } from './past.js';
import { undoButton, withDismiss } from './undo.js';

/**
 * Counts what a rewind would bring back, and asks the user.
 * @param {object} q As just read.
 * @param {import('./moveplan.js').Request} request
 * @returns {Promise<import('./moveplan.js').Request | false>} What to start.
 */
async function approveRewind(q, request) {
  const m = await dryRun(q, request), exact = m.state === 'done';
  if (m.state === 'failed') throw new Error(m.error);
  if (exact && m.moved === 0) throw new Error(`No kept message matches, so there is nothing to rewind. ${m.notice ?? ''}`);
  const most = exact ? m.moved : Math.min(m.total, request.limit ?? Infinity);
  const copies = request.destination && request.destination !== q.name;
  const text = paragraphs(
    h('span', {}, h('b', {}, `${exact ? '' : 'Up to '}${count(most)} of ${plural(m.total, 'kept message')}`),
      copies ? ` will be copied to ${request.destination}` : ' will be queued again', `, flagged as redelivered: those that arrived since ${moment(m.to)}.`),
    selectionOf(request), m.notice,
    'Consumers get them like any other, and repeat whatever they did with them before.',
    ...copies ? await risksAt(q, { [request.destination]: most }, q.message_bytes_kept) : []);
  // An age would move on while the user reads.
  return await confirmLoss({ title: 'Rewind messages', verb: 'Rewind', text }) && { ...request, to: m.to };
}

/**
 * @param {string} vhost
 * @param {string} name
 * @returns {HTMLElement} Its form starts at what Browse shows.
 */
export function rewindButton(vhost, name) {
  const submit = async values => {
    const { to, left_as, destination, limit, rate } = values, q = await get(path`queues/${vhost}/${name}`);
    const wanted = { action: 'rewind', to: to.trim(), left_as: left_as || undefined, destination: destination || undefined, filter: filterOf(values), limit, rate };
    const request = await approveRewind(q, wanted);
    if (!request) return false;
    const m = await awaitMove(await startMove(q, request));
    return m.state === 'done' ? `Rewound ${plural(m.moved, 'message')}.` : unfinished(m);
  };
  return button('Rewind', () => ask({
    title: `Rewind queue ${name}`, verb: 'Dry run', layout: 'four-columns', submit,
    text: 'Queues again, in their first order, the messages that arrived since a time and have left. A dry run counts them, and then you decide.',
    fields: [
      { name: 'to', label: 'Arrived since', hint: timeHint, required: true, value: viewParam('since') },
      { name: 'left_as', label: 'Left as', options: { '': 'anything', ...causes }, value: viewParam('past') },
      { name: 'limit', label: 'At most', type: 'number', hint: 'all' },
      { name: 'rate', label: 'Messages a second', type: 'number', hint: 'no limit' },
      ...filterFields(),
      { name: 'destination', label: 'Into queue', hint: 'this one' },
    ],
  }));
}

/** @type {(m: object) => import('../core/dom.js').Child} What to tell of a rewind that is not done. */
const unfinished = m => m.state === 'running'
  ? `${plural(m.moved, 'message')} back so far. The table of moves shows how it ends.`
  : withDismiss(`It stopped with ${plural(m.moved, 'message')} back: ${m.error ?? m.state}.`);

/**
 * Offers to undo the queue's latest purge, while that is possible.
 * @param {object} q
 * @returns {HTMLElement | undefined}
 */
export function purgeNotice(q) {
  const purge = q.undoable_purge;
  const undo = async () => {
    const m = await awaitMove(await startMove(q, { action: 'rewind', purge: purge.id }));
    if (m.state !== 'done') return unfinished(m);
    return m.notice ? withDismiss(m.notice) : `Brought back ${plural(m.moved, 'purged message')}.`;
  };
  return purge && h('p.undoable', { 'data-key': 'purge' },
    h('span', {}, `A purge removed ${plural(purge.messages, 'message')} on ${moment(purge.purged_at)}. `,
      purge.messages_kept < purge.messages && `Only ${count(purge.messages_kept)} of them can still come back. `,
      `Time left to undo it: ${duration(purge.time_left)}.`),
    undoButton(`the purge of queue ${q.name}`, undo));
}
