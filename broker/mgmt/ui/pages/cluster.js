import { get } from '../core/api.js';
import { h } from '../core/dom.js';
import { bytes, duration } from '../core/format.js';
import { live } from '../core/live.js';
import { can } from '../core/user.js';
import { doctorPeriod } from '../widgets/banner.js';
import { badge, card, pageHead } from '../widgets/layout.js';
import { queueLink } from '../widgets/links.js';
import { table } from '../widgets/table.js';

const queueCodes = ['queue_down', 'queue_at_risk'];

/** The reasons for which a node is not ready, where their names say too little. */
const reasonTexts = { stuck: 'disk does not answer', minority: 'cut off from the majority', fenced: 'unsure of its definitions', drained: 'drained for maintenance' };

/**
 * @param {object} n A node. One of release 0.1 does not say whether it is ready.
 * @returns {HTMLElement}
 */
function nodeState(n) {
  const reasons = new Set([...n.not_ready ?? [], ...n.being_drained ? ['drained'] : []]);
  return h('span.badges', {},
    n.running ? badge('running', 'good') : badge('not running', 'bad'),
    n.ready !== undefined && (n.ready ? badge('ready', 'good') : badge('not ready', 'bad')),
    [...reasons].map(reason => badge(reasonTexts[reason] ?? reason)));
}

export const nodeTable = {
  none: 'No nodes.',
  columns: [
    { title: 'Name', field: 'name' }, { title: 'State', cell: nodeState }, { title: 'Version', cell: n => n.product_version ?? 'unknown' },
    { title: 'Cluster address', cell: n => h('code', {}, n.cluster_address) },
    { title: 'Memory', kind: 'number', cell: n => n.running && (n.mem_alarm ? badge(bytes(n.mem_used), 'bad') : bytes(n.mem_used)) },
    { title: 'Free disk', kind: 'number', cell: n => n.running && (n.disk_free_alarm ? badge(bytes(n.disk_free), 'bad') : bytes(n.disk_free)) },
    { title: 'Uptime', kind: 'number', cell: n => n.running && duration(n.uptime) },
  ],
};

/**
 * @param {object} from
 * @param {object} to
 * @returns {import('../core/dom.js').Child} What the first node says of its connection to the second.
 */
function linkState(from, to) {
  if (from === to) return h('span.muted', {}, '–');
  const link = from.cluster_links?.find(other => other.name === to.name);
  if (!link) return h('span.muted', {}, 'unknown');
  if (link.relayed) return badge('through another node', 'bad');
  if (!link.connected) return badge('down', 'bad');
  return link.slow ? badge('slow', 'bad') : badge('connected', 'good');
}

/** @type {(nodes: object[]) => HTMLElement} */
const linkTable = nodes => table({
  none: 'No nodes.',
  columns: [{ title: 'As seen by', field: 'name' }, ...nodes.map(to => ({ title: `To ${to.name}`, cell: from => linkState(from, to) }))],
}, nodes);

/** @type {(none: string, ...columns: import('../widgets/table.js').Column[]) => object} */
const findingTable = (none, ...columns) => ({
  none, key: f => [f.code, f.node, f.vhost, f.name],
  columns: [
    ...columns,
    { title: 'Finding', kind: 'prose', cell: f => [badge(f.severity, f.severity === 'critical' && 'bad'), ' ', f.summary] },
    { title: 'What to do', kind: 'prose', field: 'advice' },
  ],
});

const queueTable = findingTable('No queue is down or short of replicas.', { title: 'Queue', kind: 'prose', cell: f => f.name && queueLink(f.vhost, f.name) });

/** @returns {Node[]} */
export function clusterPage() {
  const load = () => Promise.all([get('doctor'), can('monitoring') ? get('nodes') : []]);
  return [pageHead('Cluster', 'What is wrong or at risk, and what to do about it.'), live(load, ([{ node, findings }, nodes]) => {
    const { queues = [], others = [] } = Object.groupBy(findings, f => queueCodes.includes(f.code) ? 'queues' : 'others');
    return [
      card('Findings', table(findingTable(queues.length ? 'Only the queues below.' : 'Nothing is wrong or at risk.'), others), h('span.muted', {}, `as ${node} sees it`)),
      nodes.length > 0 && card('Nodes', table(nodeTable, nodes)),
      nodes.length > 1 && card('Links between nodes', linkTable(nodes)),
      card('Queues at risk', table(queueTable, queues)),
    ];
  }, doctorPeriod)];
}
