import { get, path } from '../core/api.js';
import { h } from '../core/dom.js';
import { bytes, count, countedAs, duration, plural } from '../core/format.js';
import { live } from '../core/live.js';
import { can, user } from '../core/user.js';
import { deleteButton } from '../widgets/dialog.js';
import { badge, card, columns, facts, pageHead, pairs, paragraphs } from '../widgets/layout.js';
import { connectionLink } from '../widgets/links.js';
import { list } from '../widgets/list.js';
import { buttonColumn, numberColumn, vhostColumn } from '../widgets/table.js';
import { connectionChart, getWithHistory } from '../widgets/traffic.js';
import { channelTable } from './channels.js';

/** @type {(n: number) => string} */
const byteRate = n => `${bytes(n)}/s`;

/** @type {(c: object) => HTMLElement} */
const state = c => badge(c.state, c.state === 'running' ? 'good' : 'bad');

/**
 * @param {string} name
 * @returns {Promise<import('../core/dom.js').Child>}
 */
async function lossOfConnection(name) {
  const [c, channels] = await Promise.all([get(path`connections/${name}`), get(path`connections/${name}/channels`)]);
  const sum = field => channels.reduce((total, ch) => total + ch[field], 0);
  const lost = c.dependent_queues;
  return paragraphs(
    `This closes ${c.user_provided_name ?? 'the connection'} of user ${c.user}, with ${plural(channels.length, 'channel')} and ${plural(sum('consumer_count'), 'consumer')}. ` +
      `The queues take back ${plural(sum('messages_unacknowledged'), 'unacknowledged message')}.`,
    lost?.queues > 0 && h('b', {}, `It deletes ${plural(lost.queues, 'exclusive or auto-delete queue')} with ${countedAs(lost, 'messages', 'message')}.`),
    !lost && 'Its exclusive queues are deleted. Its node is too old to say how many.');
}

/** @type {(c: object, next?: string) => HTMLElement | false} */
const closeButton = (c, next) => (can('administrator') || c.user === user.name) &&
  deleteButton('Close', `connection ${c.name}`, path`connections/${c.name}`, { text: () => lossOfConnection(c.name), next });

/** @returns {Node[]} */
export function connectionsPage() {
  return [pageHead('Connections', can('monitoring') ? 'The clients that are connected.' : 'Your own connections.'), list({
    source: 'connections', search: true, byVHost: 'first', none: can('monitoring') ? 'No client is connected.' : 'You have no connection.',
    columns: [
      { title: 'Name', field: 'name', kind: 'prose', cell: c => [connectionLink(c.name), h('small', {}, c.user_provided_name)] },
      vhostColumn, { title: 'User', field: 'user' }, { title: 'State', field: 'state', cell: c => [state(c), ' ', c.ssl && badge('TLS')] },
      numberColumn('Channels', 'channels'), numberColumn('Unacked', 'messages_unacknowledged', n => n === undefined ? 'unknown' : count(n)),
      numberColumn('From client', 'recv_oct_details.rate', byteRate),
      numberColumn('To client', 'send_oct_details.rate', byteRate), buttonColumn(c => closeButton(c)),
    ],
  })];
}

/**
 * @param {string} name
 * @returns {Node[]}
 */
export function connectionPage(name) {
  const source = path`connections/${name}`;
  return [
    pageHead(name, 'Connection'),
    live(() => getWithHistory(source), c => [
      columns(
        connectionChart(c),
        card('Details', facts({
          Name: c.user_provided_name, Node: c.node, State: state(c), User: c.user, 'Virtual host': c.vhost, Protocol: c.protocol, Login: c.auth_mechanism,
          TLS: c.ssl ? `${c.ssl_protocol}, ${c.ssl_cipher}` : 'no', Certificate: c.peer_cert_subject, Age: duration(Date.now() - c.connected_at),
          Heartbeat: c.timeout ? `${c.timeout} s` : 'off', 'Largest frame': bytes(c.frame_max),
        }), closeButton(c, '#/connections'))),
      card('Client properties', pairs(c.client_properties)),
    ]),
    card('Channels', list({ ...channelTable, source: `${source}/channels` })),
  ];
}
