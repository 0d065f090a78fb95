import { declare, get, path, send } from '../core/api.js';
import { h } from '../core/dom.js';
import { clock, count, counted, plural } from '../core/format.js';
import { live } from '../core/live.js';
import { formButton } from '../widgets/dialog.js';
import { nameField, vhostField } from '../widgets/fields.js';
import { badge, card, facts, meter, notice, pageHead, tiles } from '../widgets/layout.js';
import { exchangeLink, queueLink, shardedQueueLink } from '../widgets/links.js';
import { list } from '../widgets/list.js';
import { deleteShardedQueueButton } from '../widgets/losses.js';
import { shardedQueueEvents } from '../widgets/marks.js';
import { outageOf } from '../widgets/risks.js';
import { countedColumn, numberColumn, rateColumn, table, vhostColumn } from '../widgets/table.js';
import { getWithHistory, trafficCharts } from '../widgets/traffic.js';
import { outageBadge, queueReplicas } from './queues.js';

/** @type {import('../widgets/fields.js').Field} */
const shardsField = { name: 'shards', label: 'Shards', type: 'number', required: true, hint: '1 to 256' };

const tones = { running: 'good', active: 'good', degraded: 'bad' };

/** @type {(item: {state: string}) => HTMLElement} */
const stateBadge = ({ state }) => badge(state, tones[state]);

/** @type {(shard: object) => object} */
const asQueue = shard => ({ ...shard, state: shard.queue_state });

/** @type {(q: object) => object[]} */
const ailingShards = q => q.shards.filter(shard => outageOf(asQueue(shard)));

/** @type {(q: object) => HTMLElement} One that is served is not well while a replica is offline. */
const healthBadge = q => q.state === 'running' && ailingShards(q).length > 0 ? badge('at risk', 'bad') : stateBadge(q);

/**
 * @param {object} q
 * @returns {HTMLElement | false}
 */
function outageNotice(q) {
  const ailing = ailingShards(q).length;
  const effect = q.state === 'degraded' ? 'Keys whose shard is not served can be neither published nor consumed.' : 'All are still served.';
  return ailing > 0 && notice(`A replica or the leader is missing in ${ailing} of ${plural(q.shards.length, 'shard')}. ${effect}`);
}

/** @type {(q: object) => string} */
const hashed = q => q.hash_header ? `header ${q.hash_header}` : q.hash_property ? `property ${q.hash_property}` : 'routing key';

const loadColumns = [
  countedColumn('Ready', 'messages_ready'), countedColumn('Unacked', 'messages_unacknowledged'), countedColumn('Held', 'messages_held'),
  countedColumn('Consumers', 'consumers'), rateColumn('In', 'publish'), rateColumn('Out', 'deliver_get'),
];

/** @returns {Node[]} */
export function shardedQueuesPage() {
  return [
    pageHead('Sharded queues', 'One queue spread over several nodes, with each key’s messages in order.', formButton({
      title: 'Add sharded queue', verb: 'Add',
      fields: [
        nameField(), vhostField(), shardsField,
        { name: 'replicas', label: 'Replicas of each shard', type: 'number', hint: '3' },
        { name: 'weight', label: 'Weight of each shard', type: 'number', hint: '1' },
        { name: 'hash_header', label: 'Hash a header instead of the routing key' },
        { name: 'hash_property', label: 'Or hash a property', options: { '': 'None', message_id: 'message_id', correlation_id: 'correlation_id', timestamp: 'timestamp' } },
      ],
      submit: async ({ vhost, name, ...spec }) => await declare(path`sharded-queues/${vhost}/${name}`, spec)
        ? `Added sharded queue ${name} to ${vhost}.` : `Sharded queue ${name} already existed in ${vhost}. Nothing was changed.`,
    })),
    list({
      source: 'sharded-queues', search: true, byVHost: true, none: 'No sharded queues yet.',
      columns: [
        { title: 'Name', field: 'name', kind: 'prose', cell: q => shardedQueueLink(q.vhost, q.name) }, vhostColumn,
        { title: 'State', field: 'state', cell: healthBadge }, numberColumn('Shards', 'shard_count'), ...loadColumns,
      ],
    }),
  ];
}

/**
 * @param {{from: number, to: number, since: string, waits_for: string[]}} resize
 * @returns {HTMLElement}
 */
function handoverCard({ from, to, since, waits_for: waits }) {
  return card('Handover', [
    h('p', {}, `The resize from ${from} to ${to} began at ${clock(Date.parse(since))}, and waits for:`),
    h('ul.waits', {}, waits.map(wait => h('li', {}, wait))),
  ]);
}

/**
 * @param {{vhost: string, shards: object[]}} q
 * @returns {HTMLElement}
 */
function shardTable({ vhost, shards }) {
  return table({
    none: 'No shards.',
    columns: [
      { title: 'Shard', kind: 'prose', cell: s => queueLink(vhost, s.name) },
      { title: 'State', cell: s => h('span.badges', {}, stateBadge(s), s.queue_state === 'deleted' ? badge('deleted', 'bad') : outageBadge(asQueue(s))) },
      { title: 'Share', cell: s => [`${(100 * s.share).toFixed(1)}%`, meter(s.share)] },
      ...loadColumns,
      { title: 'Replicas', cell: s => [queueReplicas(s), s.leader && h('small', {}, `led by ${s.leader}`)] },
    ],
  }, shards);
}

/**
 * @param {string} vhost
 * @param {string} name
 * @returns {Node[]}
 */
export function shardedQueuePage(vhost, name) {
  const source = path`sharded-queues/${vhost}/${name}`;
  const load = () => getWithHistory(source, shardedQueueEvents);
  const resize = async spec => {
    const before = (await get(source)).shard_count;
    await send('POST', `${source}/resize`, spec);
    const shards = plural(spec.shards, 'shard');
    return spec.shards === before ? `${name} already has ${shards}. Nothing was changed.` : `Started to resize ${name} from ${before} to ${shards}.`;
  };
  return [
    pageHead(name, `Sharded queue in virtual host ${vhost}`,
      formButton({
        title: 'Start a resize', verb: 'Resize', text: 'Publishers go on. A moved key’s new messages are held until its old ones are settled.',
        fields: [shardsField, { name: 'weight', label: 'Weight of each added shard', type: 'number', hint: '1' }],
        submit: resize,
      }),
      deleteShardedQueueButton(vhost, name)),
    live(load, q => [
      outageNotice(q),
      tiles(['Shards', count(q.shard_count)], ['Ready', counted(q, 'messages_ready')], ['Unacked', counted(q, 'messages_unacknowledged')],
        ['Held', counted(q, 'messages_held')], ['Consumers', counted(q, 'consumers')]),
      q.resize && handoverCard(q.resize),
      card('Shards', shardTable(q), healthBadge(q)),
      trafficCharts(q),
      card('Details', facts({ 'Publish to': exchangeLink(vhost, name), Hashes: hashed(q), 'Replicas of each shard': q.replicas })),
    ]),
  ];
}
