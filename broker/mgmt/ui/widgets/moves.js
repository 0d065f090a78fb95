import { get, path, send } from '../core/api.js';
import { h } from '../core/dom.js';
import { clock, count, moment, share } from '../core/format.js';
import { live, refresh } from '../core/live.js';
import { filterFields, filterOf } from './browse.js';
import { form } from './form.js';
import { badge, button, card, meter, pairs } from './layout.js';
import { queueLink } from './links.js';
import { approveMove, movePath, startMove } from './moveplan.js';
import { buttonColumn, numberColumn, table } from './table.js';
import { toast } from './toast.js';

const shownMoves = 10;
const verbs = { move: 'Move', replay: 'Replay', delete: 'Delete', rewind: 'Rewind' };
const tones = { done: 'good', failed: 'bad' };

/** @type {(m: object) => HTMLElement} */
const cancelButton = m => button('Cancel', () => send('DELETE', movePath(m)).then(refresh, error => toast(error.message)));

/** @type {import('./table.js').Column[]} */
const moveColumns = [
  { title: 'Action', kind: 'prose', cell: m => [m.purge ? 'Undo a purge' : verbs[m.action], m.destination && [' to ', queueLink(m.vhost, m.destination)], m.dry_run && [' ', badge('dry run')]] },
  { title: 'Filter', kind: 'prose', cell: m => pairs({ ...m.to && { since: moment(m.to) }, ...m.left_as && { left_as: m.left_as }, ...m.filter }) },
  { title: 'Started', cell: m => clock(Date.parse(m.started_at)) },
  { title: 'State', cell: m => [badge(m.state, tones[m.state]), m.error && h('p', {}, m.error), m.purge && m.notice && h('p', {}, m.notice)] },
  { title: 'Looked at', cell: m => [`${count(m.scanned)} of ${count(m.total)}`, m.state === 'running' && meter(share(m.scanned, m.total))] },
  numberColumn('Messages', 'moved'), numberColumn('Skipped', 'skipped'),
  buttonColumn(m => m.state === 'running' && cancelButton(m)),
];

/**
 * @param {string} vhost
 * @param {string} queue
 * @returns {HTMLElement}
 */
export function movesCard(vhost, queue) {
  const submit = async values => {
    const { action, destination, limit, rate, dry_run } = values;
    const q = await get(path`queues/${vhost}/${queue}`);
    const wanted = { action, destination: destination || undefined, filter: filterOf(values), limit, rate, dry_run };
    if (action === 'move' && !destination) throw new Error('A move needs a destination queue.');
    const request = dry_run ? wanted : await approveMove(q, wanted);
    if (request) {
      await startMove(q, request);
      toast(dry_run ? 'Started a dry run, which changes nothing.' : `Started to ${action} messages. The table shows how it ends.`);
    }
    refresh();
  };
  const load = async () => (await get(path`moves/${vhost}`)).filter(m => m.queue === queue).reverse()
    .filter((m, age) => age < shownMoves || m.state === 'running');
  return card('Move, replay or delete messages', h('div.moves.wide', {}, form({
    verb: 'Start', submit,
    fields: [
      { name: 'action', label: 'Action', options: { move: 'Move to a queue', replay: 'Replay dead letters', delete: 'Delete' } },
      { name: 'destination', label: 'Destination queue', hint: 'only for a move' },
      { name: 'limit', label: 'At most', type: 'number', hint: 'all' },
      { name: 'rate', label: 'Messages a second', type: 'number', hint: 'no limit' },
      ...filterFields(),
      { name: 'dry_run', label: 'Dry run: only count', type: 'checkbox', value: true },
    ],
  }), live(load, moves => moves.length > 0 && table({ columns: moveColumns, key: m => [m.id] }, moves))));
}
