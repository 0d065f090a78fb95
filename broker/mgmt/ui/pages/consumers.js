import { h } from '../core/dom.js';
import { count } from '../core/format.js';
import { can, user } from '../core/user.js';
import { badge, badges, card, noneHeard, pageHead, silenceNotice } from '../widgets/layout.js';
import { channelLink, queueLink } from '../widgets/links.js';
import { list } from '../widgets/list.js';
import { numberColumn, table } from '../widgets/table.js';

const mostInCard = 100;

const consumerTable = {
  none: 'No consumers.',
  key: c => [c.channel_details.name, c.consumer_tag],
  columns: [
    { title: 'Queue', field: 'queue.name', kind: 'prose', cell: c => queueLink(c.queue.vhost, c.queue.name) },
    { title: 'Virtual host', field: 'queue.vhost', kind: 'prose' },
    { title: 'Tag', field: 'consumer_tag', kind: 'prose' },
    {
      title: 'Channel', field: 'channel_details.name',
      cell: ({ channel_details: ch }) => can('monitoring') || ch.user === user.name ? channelLink(ch.name) : ch.name,
    },
    { title: 'State', field: 'activity_status', cell: c => badge(c.activity_status, c.active && 'good') },
    { title: 'Mode', cell: c => badges({ [c.ack_required ? 'manual ack' : 'auto ack']: true, exclusive: c.exclusive }) },
    numberColumn('Prefetch', 'prefetch_count'),
  ],
};

/** @type {(consumers?: object[], silent?: string[]) => HTMLElement} */
export const consumerCard = (consumers = [], silent) => card('Consumers',
  [silenceNotice(silent), table({ ...consumerTable, none: silent ? noneHeard : consumerTable.none }, consumers.slice(0, mostInCard))],
  consumers.length > mostInCard && h('a', { href: '#/consumers' }, `${mostInCard} of ${count(consumers.length)}`));

/** @returns {Node[]} */
export function consumersPage() {
  return [pageHead('Consumers', 'Who takes messages from which queue.'), list({ ...consumerTable, source: 'consumers', byVHost: true })];
}
