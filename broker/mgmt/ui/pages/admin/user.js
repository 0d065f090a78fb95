import { get, path, send } from '../../core/api.js';
import { h } from '../../core/dom.js';
import { live } from '../../core/live.js';
import { ask, deleteButton } from '../../widgets/dialog.js';
import { vhostField } from '../../widgets/fields.js';
import { button, card, facts, pageHead, pairs } from '../../widgets/layout.js';
import { list } from '../../widgets/list.js';
import { buttonColumn, vhostColumn } from '../../widgets/table.js';
import { tagsOf, userForm } from './users.js';

/**
 * @param {string} name The user.
 * @param {boolean} topic Whether these are permissions on a topic exchange's routing keys.
 * @returns {HTMLElement}
 */
function permissionCard(name, topic) {
  const [resource, noun] = topic ? ['topic-permissions', 'topic permission'] : ['permissions', 'permission'];
  const parts = Object.entries({ ...topic ? { exchange: 'Exchange' } : { configure: 'Configure' }, write: 'Write', read: 'Read' });
  const target = p => resource + path`/${p.vhost}/${name}`;
  const edit = old => ask({
    title: `Set ${noun}`, verb: 'Save', text: 'Patterns are regular expressions. An empty one allows nothing.',
    fields: [vhostField(old?.vhost), ...parts.map(([key, label]) => ({ name: key, label, value: old?.[key] ?? (key === 'exchange' ? 'amq.topic' : '.*') }))],
    submit: p => send('PUT', target(p), p),
  });
  return card(topic ? 'Topic permissions' : 'Permissions', list({
    source: path`users/${name}/` + resource, key: p => [p.vhost, p.exchange],
    none: topic ? 'No routing key is restricted.' : 'This user cannot use any virtual host.',
    columns: [
      vhostColumn, ...parts.map(([key, title]) => ({ title, cell: p => h('code', {}, p[key]) })),
      buttonColumn(p => [
        button('Edit', () => edit(p)),
        // Without the last slash, the empty name would stand for all exchanges.
        deleteButton('Clear', `${noun} in ${p.vhost}`, target(p) + (topic ? path`/${p.exchange}/` : '')),
      ]),
    ],
  }), button(`Set ${noun}`, () => edit()));
}

/**
 * @param {string} name
 * @returns {Node[]}
 */
export function userPage(name) {
  const source = path`users/${name}`;
  return [
    pageHead(name, 'User', deleteButton('Delete', `user ${name}`, source, { next: '#/users' })),
    live(() => get(source), u => card('Details',
      facts({ Tags: tagsOf(u), Password: u.password_hash ? 'set' : 'none', Limits: pairs(u.limits) }),
      button('Edit user', () => ask(userForm(u))))),
    permissionCard(name, false),
    permissionCard(name, true),
  ];
}
