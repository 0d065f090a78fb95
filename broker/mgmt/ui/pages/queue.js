import { path } from '../core/api.js';
import { h, patch } from '../core/dom.js';
import { bytes, count, counted, moment } from '../core/format.js';
import { live } from '../core/live.js';
import { idleArguments, queueArguments } from '../widgets/arguments.js';
import { bindButton, bindingList } from '../widgets/bindings.js';
import { browseCard, takeFilter } from '../widgets/browse.js';
import { eventCard } from '../widgets/events.js';
import { getCard } from '../widgets/get.js';
import { card, columns, facts, notice, pageHead, pairs, tiles } from '../widgets/layout.js';
import { delayingExchange, exchangeLink, shardedQueueLink } from '../widgets/links.js';
import { deleteQueueButton, purgeQueueButton } from '../widgets/losses.js';
import { queueEvents } from '../widgets/marks.js';
import { movesCard } from '../widgets/moves.js';
import { keepsPast, windowOf } from '../widgets/past.js';
import { publishCard } from '../widgets/publish.js';
import { purgeNotice, rewindButton } from '../widgets/rewind.js';
import { outageOf } from '../widgets/risks.js';
import { getWithHistory, trafficCharts } from '../widgets/traffic.js';
import { consumerCard } from './consumers.js';
import { oldestAge, queueFeatures, queueReplicas } from './queues.js';

/** @type {(q: object) => string[]} */
const keptTile = q => q.uncounted_queues ? ['Kept', 'unknown'] : ['Kept', count(q.messages_kept), bytes(q.message_bytes_kept)];

/**
 * @param {string} vhost
 * @param {string} name
 * @returns {Node[]}
 */
export function queuePage(vhost, name) {
  const source = path`queues/${vhost}/${name}`, delays = delayingExchange(name);
  const rewinding = h('span'), removal = h('span'), moves = movesCard(vhost, name);
  const load = async () => {
    const q = await getWithHistory(source, queueEvents);
    // A shard goes with its sharded queue or by a resize, and a queue of delayed messages with its exchange.
    patch(removal, !delays && !q.shard_of && deleteQueueButton(vhost, name));
    patch(rewinding, keepsPast(q) && rewindButton(vhost, name));
    return q;
  };
  return [
    pageHead(name, `Queue in virtual host ${vhost}`, rewinding, purgeQueueButton(vhost, name, delays), removal),
    live(load, q => [
      outageOf(q) && notice(outageOf(q).text),
      purgeNotice(q),
      tiles(['Ready', counted(q, 'messages_ready')], ['Unacked', counted(q, 'messages_unacknowledged')],
        ['Ready size', counted(q, 'message_bytes_ready', bytes)], ['Oldest message', oldestAge(q)], ['Consumers', counted(q, 'consumers')],
        ...keepsPast(q) ? [keptTile(q)] : []),
      trafficCharts(q),
      card('Details', facts({
        Type: q.type, State: q.state, [q.members ? 'Leader' : 'Node']: q.node, Replicas: queueReplicas(q),
        'Delays messages for': delays && exchangeLink(vhost, delays),
        'Shard of': q.shard_of && [shardedQueueLink(vhost, q.shard_of), h('small', {}, 'Resize or delete it there.')],
        'Rewind window': q.rewind_window && [windowOf(q), q.purge_final_because && h('small', {}, `It keeps nothing, since ${q.purge_final_because}.`)],
        'Kept since': q.kept_since && moment(q.kept_since),
        'Dropped messages': pairs(q.messages_dropped),
        Features: queueFeatures(q), Arguments: pairs(q.arguments),
        'Arguments with no effect': !delays && idleArguments(q.arguments, queueArguments).join(', '),
        Policy: q.policy, 'Operator policy': q.operator_policy, 'Effective policy': pairs(q.effective_policy_definition),
      })),
      !delays && consumerCard(q.consumer_details, q.silent),
    ]),
    !delays && card('Bindings', bindingList(`${source}/bindings`, 'source'), bindButton({ vhost, destination: name, destination_type: 'queue' })),
    !delays && columns(publishCard(vhost, 'amq.default', name), getCard(vhost, name)),
    browseCard(vhost, name, () => takeFilter(moves)),
    moves,
    eventCard('Recent events', { vhost, name }, 'No event of this queue is still kept.', /^(queue|messages|move|binding)\./),
  ];
}
