import { declare, path } from '../core/api.js';
import { h } from '../core/dom.js';
import { bytes, duration } from '../core/format.js';
import { checkArguments, keepIdleField, queueArguments, queueArgumentsField } from '../widgets/arguments.js';
import { recentlyDeleted } from '../widgets/deleted.js';
import { formButton } from '../widgets/dialog.js';
import { nameField, vhostField } from '../widgets/fields.js';
import { badge, badges, pageHead } from '../widgets/layout.js';
import { queueLink } from '../widgets/links.js';
import { list } from '../widgets/list.js';
import { outageOf } from '../widgets/risks.js';
import { countedColumn, rateColumn, vhostColumn } from '../widgets/table.js';

/** @type {(q: object) => HTMLElement} */
export const queueFeatures = q => badges({
  [q.type]: q.type !== 'classic', durable: q.durable, exclusive: q.exclusive, 'auto-delete': q.auto_delete,
  arguments: Object.keys(q.arguments).some(key => key !== 'x-queue-type'), policy: q.policy || q.operator_policy,
});

/** @type {(q: object) => Node[] | undefined} */
export const queueReplicas = q => q.members?.flatMap(node => [q.online.includes(node) ? badge(node, 'good') : badge(`${node} offline`, 'bad'), ' ']);

/** @type {(q: object) => HTMLElement | undefined} */
export const outageBadge = q => outageOf(q) && badge(outageOf(q).label, 'bad');

/** @type {(q: object) => string} */
export const oldestAge = q => q.messages > 0 && q.oldest_message_age >= 0 ? duration(1000 * q.oldest_message_age) : '–';

/** @type {(q: object) => import('../core/dom.js').Child} */
const queueName = q => [h('p', {}, queueLink(q.vhost, q.name), ' ', outageBadge(q)), queueFeatures(q)];

/** @type {(q: object) => import('../core/dom.js').Child} */
const queueNode = q => [q.node, q.members && h('small', {}, `${q.online.length} of ${q.members.length} online`)];

/**
 * @param {Record<string, any>} values
 * @returns {Promise<string>} What happened.
 */
async function addQueue({ vhost, name, type, ...q }) {
  const note = checkArguments(q, queueArguments);
  if (type && 'x-queue-type' in q.arguments) throw new Error('The type is given twice: as Type, and as x-queue-type.');
  if (type) q.arguments['x-queue-type'] = type;
  const isNew = await declare(path`queues/${vhost}/${name}`, q);
  return isNew ? `Added queue ${name} to ${vhost}.${note}` : `Queue ${name} already existed in ${vhost}. Nothing was changed.`;
}

/** @returns {Node[]} */
export function queuesPage() {
  return [
    pageHead('Queues', 'Where messages wait for consumers.', formButton({
      title: 'Add queue', verb: 'Add',
      fields: [
        nameField(), vhostField(),
        { name: 'type', label: 'Type', options: { '': 'Default of the virtual host', classic: 'Classic', quorum: 'Quorum' } },
        queueArgumentsField,
        { name: 'durable', label: 'Durable', type: 'checkbox', value: true },
        { name: 'auto_delete', label: 'Auto-delete', type: 'checkbox' },
        keepIdleField,
      ],
      submit: addQueue,
    })),
    list({
      source: 'queues', search: true, byVHost: true, none: 'No queues yet.',
      columns: [
        { title: 'Name', field: 'name', kind: 'prose', cell: queueName }, vhostColumn, { title: 'Node', field: 'node', kind: 'prose', cell: queueNode },
        countedColumn('Ready', 'messages_ready'), countedColumn('Unacked', 'messages_unacknowledged'),
        countedColumn('Size', 'message_bytes_ready', bytes), { title: 'Oldest', field: 'oldest_message_age', kind: 'number', cell: oldestAge },
        countedColumn('Consumers', 'consumers'), rateColumn('In', 'publish'), rateColumn('Out', 'deliver_get'),
      ],
    }),
    recentlyDeleted(),
  ];
}
