import { get, lengthOf, path, putIf } from '../../core/api.js';
import { h } from '../../core/dom.js';
import { save } from '../../core/edit.js';
import { plural } from '../../core/format.js';
import { live } from '../../core/live.js';
import { user } from '../../core/user.js';
import { ask, deleteButton } from '../../widgets/dialog.js';
import { namesAt, vhostField } from '../../widgets/fields.js';
import { button, card, facts, pageHead, pairs, paragraphs } from '../../widgets/layout.js';
import { list } from '../../widgets/list.js';
import { buttonColumn, vhostColumn } from '../../widgets/table.js';
import { lastAdministratorWarning, tagsOf, userForm } from './users.js';

/** Its first option is blank, so that nothing is granted in a vhost that nobody chose. */
const grantedVHostField = { ...vhostField(), options: async () => ['', ...await namesAt('vhosts')] };

/** @type {(name: string) => Promise<object[]>} */
const connectionsOf = name => get(path`connections/username/${name}`, { columns: 'vhost' });

/**
 * @param {{user: string, vhost: string}} permission
 * @returns {Promise<string>}
 */
async function lossOfPermission({ user: name, vhost }) {
  const open = (await connectionsOf(name)).filter(c => c.vhost === vhost).length;
  return `User ${name} will no longer be able to publish, consume or connect in ${vhost}, and has ${plural(open, 'connection')} there now.`;
}

/**
 * @param {string} name The user.
 * @param {boolean} topic Whether these are permissions on a topic exchange's routing keys.
 * @returns {HTMLElement}
 */
function permissionCard(name, topic) {
  const [resource, noun] = topic ? ['topic-permissions', 'topic permission'] : ['permissions', 'permission'];
  const parts = Object.entries({ ...topic ? { exchange: 'Exchange' } : { configure: 'Configure' }, write: 'Write', read: 'Read' });
  const target = p => resource + path`/${p.vhost}/${name}`;
  const partField = ([key, label], old) => key === 'exchange'
    ? { name: key, label, value: old?.exchange ?? 'amq.topic', fixed: Boolean(old) }
    : { name: key, label, value: old?.[key], hint: 'nothing' };
  const edit = old => ask({
    title: `Set ${noun}`, verb: 'Save', text: 'Patterns are regular expressions. An empty one allows nothing, and .* allows all.',
    fields: [old ? vhostField(old.vhost) : grantedVHostField, ...parts.map(part => partField(part, old))],
    // A topic permission has no path of its own at which save could compare it.
    submit: p => topic && old ? putIf('If-Match', target(p), p) : save(target(p), p, old),
  });
  const loss = p => topic ? `User ${name} will be free to use any routing key on exchange ${p.exchange || '(default)'}.` : lossOfPermission(p);
  return card(topic ? 'Topic permissions' : 'Permissions', list({
    source: path`users/${name}/` + resource, key: p => [p.vhost, p.exchange],
    none: topic ? 'No routing key is restricted.' : 'This user cannot use any virtual host.',
    columns: [
      vhostColumn, ...parts.map(([key, title]) => ({ title, cell: p => h('code', {}, p[key]) })),
      buttonColumn(p => [
        button('Edit', () => edit(p)),
        // Without the last slash, the empty name would stand for all exchanges.
        deleteButton('Clear', `${noun} in ${p.vhost}`, target(p) + (topic ? path`/${p.exchange}/` : ''), { text: () => loss(p) }),
      ]),
    ],
  }), button(`Set ${noun}`, () => edit()));
}

/**
 * @param {string} name
 * @returns {Promise<Node[]>}
 */
async function lossOfUser(name) {
  const [connections, permissions, topics, last] = await Promise.all([
    connectionsOf(name), lengthOf(path`users/${name}/permissions`), lengthOf(path`users/${name}/topic-permissions`), lastAdministratorWarning(name),
  ]);
  return paragraphs(
    ['This closes ', h('b', {}, plural(connections.length, 'connection')), `, and deletes the user’s permissions in ${plural(permissions, 'virtual host')}`,
      ` and ${plural(topics, 'topic permission')}. Shovels and upstreams that the user saved lose their rights on this broker.`],
    last,
    name === user.name && 'This is you: you will be logged out.');
}

/**
 * @param {string} name
 * @returns {Node[]}
 */
export function userPage(name) {
  const source = path`users/${name}`;
  return [
    pageHead(name, 'User', deleteButton('Delete', `user ${name}`, source, { text: () => lossOfUser(name), next: '#/users' })),
    live(() => get(source), u => card('Details',
      facts({ Tags: tagsOf(u), Password: u.password_hash ? 'set' : 'none', Limits: pairs(u.limits) }),
      button('Edit user', () => ask(userForm(u))))),
    permissionCard(name, false),
    permissionCard(name, true),
  ];
}
