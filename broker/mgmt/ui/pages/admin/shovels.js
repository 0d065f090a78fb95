import { get, path, send } from '../../core/api.js';
import { h } from '../../core/dom.js';
import { can } from '../../core/user.js';
import { ask, deleteButton, formButton } from '../../widgets/dialog.js';
import { eventCard } from '../../widgets/events.js';
import { namesAt } from '../../widgets/fields.js';
import { button, pageHead, paragraphs } from '../../widgets/layout.js';
import { list } from '../../widgets/list.js';
import { buttonColumn } from '../../widgets/table.js';
import { toast } from '../../widgets/toast.js';
import { countColumns, linkState, unmoved } from './linkcolumns.js';
import { shovelForm, shovelParameter } from './shovelform.js';

/** The list has the shovels that no node runs, too. */
const query = { include_absent: true };

/** @type {(title: string, side: 'src' | 'dest') => import('../../widgets/table.js').Column} */
const endColumn = (title, side) => ({
  title, kind: 'prose',
  cell: s => [s[`${side}_queue`] ?? (s[`${side}_exchange`] && `exchange ${s[`${side}_exchange`]}`), h('small', {}, s[`${side}_uri`])],
});

/**
 * @param {{vhost?: string, name: string}} shovel
 * @returns {Promise<import('../../core/dom.js').Child>} What becomes of the messages when it disconnects.
 */
async function fateOfMessages({ vhost, name }) {
  const s = (await get('shovels', { ...query, name })).find(other => other.vhost === vhost && other.name === name);
  if (!s) throw new Error('This shovel has finished, or was deleted.');
  if (!s.node) return 'No node that answered runs it.';
  if (s.src_exchange) return h('b', {}, `Its own queue on exchange ${s.src_exchange} is deleted, with ${unmoved([s])}.`);
  return `Queue ${s.src_queue} keeps what has not been moved: ${unmoved([s])}.${s.ack_mode === 'no-ack' ? ' With no-ack, those in flight are lost.' : ''}`;
}

/**
 * @param {object} s
 * @returns {import('../../core/dom.js').Child}
 */
function actions(s) {
  const text = lead => async () => paragraphs(lead, await fateOfMessages(s));
  const restart = async () => {
    const vhost = s.vhost ?? (await namesAt('vhosts'))[0]; // a static shovel answers in any
    await send('DELETE', path`shovels/vhost/${vhost}/${s.name}/restart`);
    return `Shovel ${s.name} is connecting again.`;
  };
  const edit = () => get(shovelParameter(s)).then(
    old => ask({ ...shovelForm(old), text: text('Saving restarts it, with your permissions. A password that is left as *** stays as it is.') }),
    error => toast(`Cannot edit shovel ${s.name}: ${error.message}`));
  return can(s.vhost ? 'policymaker' : 'administrator') && [
    s.vhost && button('Edit', edit),
    s.node && button('Restart', () => ask({ title: `Restart shovel ${s.name}`, verb: 'Restart', text: text('It will disconnect and connect again.'), submit: restart })),
    s.vhost && deleteButton('Delete', `shovel ${s.name}`, path`shovels/vhost/${s.vhost}/${s.name}`, { text: text('It stops for good.') }),
  ];
}

/** @type {() => Node[]} */
export const shovelsPage = () => [
  pageHead('Shovels', 'Each moves messages from a queue or an exchange to another, here or on another broker.', can('policymaker') && formButton(shovelForm())),
  list({
    source: 'shovels', query, search: true, byVHost: true, none: 'No shovels.',
    columns: [
      { title: 'Name', field: 'name', kind: 'prose', cell: s => [s.name, h('small', {}, s.vhost ? `in ${s.vhost}` : 'static')] },
      endColumn('Source', 'src'), endColumn('Destination', 'dest'),
      { title: 'State', field: 'state', kind: 'prose', cell: s => [linkState(s.state), s.error && h('small', {}, s.error)] },
      ...countColumns('Moved'), buttonColumn(actions),
    ],
  }),
  eventCard('Finished shovels', { type: 'shovel.finished' }, 'None. A shovel that deletes itself is listed here, with what it moved.'),
];
