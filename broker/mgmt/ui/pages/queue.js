import { get, path } from '../core/api.js';
import { bytes, count } from '../core/format.js';
import { live } from '../core/live.js';
import { bindButton, bindingList } from '../widgets/bindings.js';
import { browseCard } from '../widgets/browse.js';
import { deleteButton } from '../widgets/dialog.js';
import { card, columns, facts, pageHead, pairs, tiles } from '../widgets/layout.js';
import { delayPrefix, exchangeLink } from '../widgets/links.js';
import { getCard, publishCard } from '../widgets/messages.js';
import { movesCard } from '../widgets/moves.js';
import { recordTraffic, trafficCharts } from '../widgets/traffic.js';
import { consumerCard } from './consumers.js';
import { queueFeatures, queueReplicas } from './queues.js';

/**
 * @param {string} vhost
 * @param {string} name
 * @returns {Node[]}
 */
export function queuePage(vhost, name) {
  const source = path`queues/${vhost}/${name}`, history = [], delays = name.startsWith(delayPrefix);
  const load = async () => {
    const q = await get(source);
    recordTraffic(history, q.message_stats, q);
    return q;
  };
  return [
    pageHead(name, `Queue in virtual host ${vhost}`,
      deleteButton('Purge', `queue ${name}`, `${source}/contents`, { text: 'All its ready messages will be lost.' }),
      !delays && deleteButton('Delete', `queue ${name}`, source, { text: 'The queue, its bindings and its messages will be lost.', next: '#/queues' })),
    live(load, q => [
      tiles(['Ready', count(q.messages_ready)], ['Unacked', count(q.messages_unacknowledged)],
        ['Ready size', bytes(q.message_bytes_ready)], ['Consumers', count(q.consumers)]),
      trafficCharts(history),
      card('Details', facts({
        Type: q.type, State: q.state, [q.members ? 'Leader' : 'Node']: q.node, Replicas: queueReplicas(q),
        'Delays messages for': delays && exchangeLink(vhost, name.slice(delayPrefix.length)),
        'Dropped messages': pairs(q.messages_dropped),
        Features: queueFeatures(q), Arguments: pairs(q.arguments),
        Policy: q.policy, 'Operator policy': q.operator_policy, 'Effective policy': pairs(q.effective_policy_definition),
      })),
      !delays && consumerCard(q.consumer_details),
    ]),
    !delays && card('Bindings', bindingList(`${source}/bindings`, 'source'), bindButton({ vhost, destination: name, destination_type: 'queue' })),
    !delays && columns(publishCard(vhost, 'amq.default', name), getCard(vhost, name)),
    browseCard(vhost, name),
    movesCard(vhost, name),
  ];
}
