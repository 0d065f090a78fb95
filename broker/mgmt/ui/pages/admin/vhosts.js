import { get, lengthOf, path } from '../../core/api.js';
import { h } from '../../core/dom.js';
import { save } from '../../core/edit.js';
import { countedAs, plural } from '../../core/format.js';
import { ask, deleteButton, formButton } from '../../widgets/dialog.js';
import { nameField } from '../../widgets/fields.js';
import { bullets, button, pageHead, paragraphs } from '../../widgets/layout.js';
import { list } from '../../widgets/list.js';
import { buttonColumn, countedColumn, rateColumn } from '../../widgets/table.js';

/** @type {(old?: object) => import('../../widgets/dialog.js').Dialog} */
const vhostForm = old => ({
  title: old ? 'Edit virtual host' : 'Add virtual host', verb: 'Save',
  fields: [
    nameField(old?.name),
    { name: 'description', label: 'Description', value: old?.description },
    { name: 'tags', label: 'Tags, separated by commas', value: old?.tags.join(', '), hint: 'Labels for your own use' },
    { name: 'default_queue_type', label: 'Default queue type', value: old?.default_queue_type, hint: 'classic' },
  ],
  submit: v => save(path`vhosts/${v.name}`, v, old?.metadata),
});

/**
 * @param {string} name
 * @returns {Promise<Node[]>}
 */
async function lossOfVHost(name) {
  const lists = [
    'queues/*', 'exchanges/*', 'policies/*', 'operator-policies/*', 'parameters/shovel/*', 'parameters/federation-upstream/*',
    'vhosts/*/permissions', 'vhosts/*/connections',
  ];
  const [vhost, queues, exchanges, policies, operatorPolicies, shovels, upstreams, users, connections] = await Promise.all([
    get(path`vhosts/${name}`), ...lists.map(source => lengthOf(source.replace('*', () => encodeURIComponent(name)))),
  ]);
  const down = Object.keys(vhost.cluster_state).filter(node => vhost.cluster_state[node] !== 'running');
  return [
    paragraphs(`This closes ${plural(connections, 'connection')}, and deletes for good:`),
    bullets(
      h('b', {}, `${plural(queues, 'queue')} with ${countedAs(vhost, 'messages', 'message')}`),
      `${plural(exchanges, 'exchange')} and ${plural(policies + operatorPolicies, 'policy', 'policies')}`,
      `${plural(shovels, 'shovel')} and ${plural(upstreams, 'upstream')}`,
      `the permissions of ${plural(users, 'user')}`),
    paragraphs(down.length > 0 && `There may be more messages and connections on ${down.join(', ')}, which cannot be reached.`),
  ];
}

/** @returns {Node[]} */
export function vhostsPage() {
  return [pageHead('Virtual hosts', 'Separate sets of queues, exchanges and permissions.', formButton(vhostForm())), list({
    source: 'vhosts', search: true, none: 'No virtual hosts.',
    columns: [
      { title: 'Name', field: 'name', kind: 'prose' }, { title: 'Description', field: 'description', kind: 'prose' },
      { title: 'Tags', cell: v => v.tags.join(', ') },
      countedColumn('Messages', 'messages'), rateColumn('Publish', 'publish'), rateColumn('Deliver', 'deliver_get'),
      buttonColumn(v => [
        button('Edit', () => ask(vhostForm(v))),
        deleteButton('Delete', `virtual host ${v.name}`, path`vhosts/${v.name}`, { text: () => lossOfVHost(v.name) }),
      ]),
    ],
  })];
}
