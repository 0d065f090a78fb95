import { get } from '../core/api.js';
import { h } from '../core/dom.js';
import { bytes, count, counted, duration, plural, share } from '../core/format.js';
import { live } from '../core/live.js';
import { can } from '../core/user.js';
import { badge, card, facts, meter, pageHead, silenceNotice, tiles } from '../widgets/layout.js';
import { notableEvents } from '../widgets/marks.js';
import { table } from '../widgets/table.js';
import { getWithHistory, trafficCharts } from '../widgets/traffic.js';
import { nodeTable } from './cluster.js';

/** @returns {Promise<{overview: object, nodes: object[]}>} */
async function load() {
  const [overview, nodes] = await Promise.all([getWithHistory('overview', notableEvents), can('monitoring') ? get('nodes') : []]);
  return { overview, nodes };
}

/** @type {(label: string, value: string, fraction: number, alarm: boolean, note: string) => HTMLElement} */
const gauge = (label, value, fraction, alarm, note) =>
  h('div.gauge', {}, h('p', {}, label, h('b', {}, value)), meter(fraction, alarm ? 'rose' : 'teal'), h('small', {}, note));

/**
 * @param {object} n
 * @param {object[]} listeners
 * @returns {HTMLElement}
 */
function nodeCard(n, listeners) {
  return card(`Node ${n.name}`, [
    h('div.gauges', {},
      gauge('Memory', bytes(n.mem_used), share(n.mem_used, n.mem_limit), n.mem_alarm, `alarm above ${bytes(n.mem_limit)}`),
      gauge('Free disk', bytes(n.disk_free), 1 - share(n.disk_free_limit, n.disk_free), n.disk_free_alarm, `alarm below ${bytes(n.disk_free_limit)}`),
      n.fd_total && gauge('Open files', count(n.fd_used), share(n.fd_used, n.fd_total), false, `of ${count(n.fd_total)}`)),
    facts({
      Uptime: duration(n.uptime), Processors: n.processors, 'Data directory': h('code', {}, n.db_dir),
      Listeners: listeners.filter(l => l.node === n.name).map(l => h('div', {}, badge(l.protocol), ' ', h('code', {}, `${l.ip_address}:${l.port}`))),
    }),
  ], n.mem_alarm && badge('memory alarm', 'bad'), n.disk_free_alarm && badge('disk alarm', 'bad'), !n.mem_alarm && !n.disk_free_alarm && badge('no alarms', 'good'));
}

/** @returns {Node[]} */
export function overviewPage() {
  return [pageHead('Overview', 'Traffic and health.'), live(load, ({ overview: o, nodes }) => {
    const total = kind => h('a', { href: `#/${kind}` }, count(o.object_totals[kind]));
    const stats = o.message_stats;
    return [
      silenceNotice(o.silent, 'The connections, channels and traffic there are left out, and the counts of queues there are the last known, if any.'),
      tiles(
        ['Messages', counted(o.queue_totals, 'messages'), `${counted(o.queue_totals, 'messages_unacknowledged')} unacked`],
        ['Published', count(stats.publish), `${count(stats.drop_unroutable + stats.return_unroutable)} unroutable`],
        ['Queues', total('queues'), plural(o.object_totals.exchanges, 'exchange')],
        ['Connections', total('connections'), plural(o.object_totals.channels, 'channel')],
        ['Consumers', total('consumers'), `${count(stats.deliver_get)} delivered`]),
      nodes.length > 1 && card('Nodes', table(nodeTable, nodes)),
      trafficCharts(o),
      nodes.filter(node => node.running).map(node => nodeCard(node, o.listeners)),
      h('p.muted', {}, `${o.product_name} ${o.product_version} · cluster ${o.cluster_name}`),
    ];
  })];
}
