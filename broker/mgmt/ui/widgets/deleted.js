// The queues whose deletion can still be undone.
import { get, path, send } from '../core/api.js';
import { h } from '../core/dom.js';
import { bytes, countedAs, duration, moment, plural } from '../core/format.js';
import { live } from '../core/live.js';
import { viewParam } from '../core/view.js';
import { deleteButton } from './dialog.js';
import { card } from './layout.js';
import { buttonColumn, countedColumn, table, vhostColumn } from './table.js';
import { undoButton, withDismiss } from './undo.js';

const shownRows = 50;

/** @type {(q: object) => string} */
const pathOf = q => path`deleted-queues/${q.vhost}/${q.name}`;

/**
 * @param {object} q An item of api/deleted-queues.
 * @returns {HTMLElement}
 */
export function undoDeletionButton(q) {
  return undoButton(`the deletion of queue ${q.name}`, async () => {
    const restored = await send('POST', `${pathOf(q)}/undo`, undefined, { id: q.id });
    const messages = restored.messages === undefined ? 'its messages' : plural(restored.messages, 'message');
    const bindings = plural(restored.bindings, 'binding');
    const outcome = restored.move
      ? `Queue ${q.name} had been declared again. Restored ${bindings} to it, and started to move ${messages} into it.`
      : `Restored queue ${q.name}, with ${messages} and ${bindings}.`;
    const missing = restored.missing_bindings.map(b => ` The binding from ${b.source} with the key “${b.routing_key}” is not restored: ${b.reason}.`);
    return missing.length > 0 ? withDismiss(outcome + missing.join('')) : outcome;
  });
}

/** @type {(q: object) => HTMLElement} */
const freeButton = q => deleteButton('Free', `deleted queue ${q.name}`, pathOf(q), {
  text: `It will be lost for good, with ${countedAs(q, 'messages', 'message')}. This cannot be undone.`,
  submit: async () => {
    await send('DELETE', pathOf(q), undefined, { id: q.id });
    return `Freed the deleted queue ${q.name}.`;
  },
});

/** @type {(q: object) => import('../core/dom.js').Child} */
const timeLeft = q => q.state === 'restoring'
  ? ['No limit', h('small', {}, 'Its messages are being moved back. If that has stopped, undo again.')]
  : duration(q.time_left);

const spec = {
  key: q => [q.id], none: '',
  columns: [
    { title: 'Queue', field: 'name', kind: 'prose' }, vhostColumn, countedColumn('Messages', 'messages'), countedColumn('Size', 'message_bytes', bytes),
    { title: 'Deleted', kind: 'prose', cell: q => [moment(q.deleted_at), h('small', {}, `by ${q.deleted_by}`)] },
    { title: 'Time left', kind: 'prose', cell: timeLeft }, buttonColumn(q => [undoDeletionButton(q), freeButton(q)]),
  ],
};

/** @returns {HTMLElement} It shows nothing while there are none. */
export function recentlyDeleted() {
  const load = () => get(viewParam('vhost') ? path`deleted-queues/${viewParam('vhost')}` : 'deleted-queues').catch(error => {
    if (![401, 404].includes(error.status)) throw error;
    return []; // the list of queues tells of a wrong vhost
  });
  return live(load, queues => queues.length > 0 && card('Recently deleted', [
    table(spec, queues.slice(0, shownRows)),
    queues.length > shownRows && h('p.muted', {}, `${plural(queues.length - shownRows, 'earlier one')} not shown: ctl list_deleted_queues has all.`),
  ]));
}
