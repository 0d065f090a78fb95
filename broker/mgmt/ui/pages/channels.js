import { path } from '../core/api.js';
import { count, rate } from '../core/format.js';
import { live } from '../core/live.js';
import { can } from '../core/user.js';
import { badges, card, facts, pageHead, tiles } from '../widgets/layout.js';
import { channelLink, connectionLink } from '../widgets/links.js';
import { list } from '../widgets/list.js';
import { numberColumn, rateColumn, vhostColumn } from '../widgets/table.js';
import { channelChart, getWithHistory } from '../widgets/traffic.js';
import { consumerCard } from './consumers.js';

/** @type {(ch: object) => HTMLElement} */
const mode = ch => badges({ confirm: ch.confirm, transactional: ch.transactional, plain: !ch.confirm && !ch.transactional });

export const channelTable = {
  none: 'No channel is open.',
  columns: [
    { title: 'Channel', field: 'name', cell: ch => channelLink(ch.name) }, vhostColumn, { title: 'User', field: 'user' }, { title: 'Mode', cell: mode },
    numberColumn('Prefetch', 'prefetch_count'), numberColumn('Unacked', 'messages_unacknowledged'),
    numberColumn('Unconfirmed', 'messages_unconfirmed'), rateColumn('Publish', 'publish'), rateColumn('Deliver', 'deliver_get'),
  ],
};

/** @returns {Node[]} */
export function channelsPage() {
  const [about, none] = can('monitoring') ? ['What each connection is doing.', channelTable.none] : ['Your own channels.', 'You have no channel open.'];
  return [pageHead('Channels', about), list({ ...channelTable, none, source: 'channels', search: true, byVHost: 'first' })];
}

/**
 * @param {string} name
 * @returns {Node[]}
 */
export function channelPage(name) {
  return [pageHead(name, 'Channel'), live(() => getWithHistory(path`channels/${name}`), ch => [
    tiles(['Publish', rate(ch.message_stats.publish_details.rate)], ['Deliver', rate(ch.message_stats.deliver_get_details.rate)],
      ['Unacked', count(ch.messages_unacknowledged)], ['Unconfirmed', count(ch.messages_unconfirmed)]),
    channelChart(ch),
    card('Details', facts({
      Connection: connectionLink(ch.connection_details.name), User: ch.user, 'Virtual host': ch.vhost, Mode: mode(ch),
      Prefetch: ch.prefetch_count || 'unlimited', 'Shared prefetch': ch.global_prefetch_count,
    })),
    consumerCard(ch.consumer_details),
  ])];
}
