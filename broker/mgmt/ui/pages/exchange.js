import { get, path } from '../core/api.js';
import { h, patch } from '../core/dom.js';
import { count, counted } from '../core/format.js';
import { live } from '../core/live.js';
import { exchangeArguments, idleArguments, isDelayed } from '../widgets/arguments.js';
import { bindButton, bindingList } from '../widgets/bindings.js';
import { card, columns, facts, pageHead, pairs } from '../widgets/layout.js';
import { delayingExchange, shardedQueueLink } from '../widgets/links.js';
import { deleteExchangeButton } from '../widgets/losses.js';
import { exchangeEvents } from '../widgets/marks.js';
import { publishCard } from '../widgets/publish.js';
import { exchangeChart, getWithHistory } from '../widgets/traffic.js';
import { exchangeFeatures } from './exchanges.js';

/** @type {(x: object) => boolean} */
const isSharded = x => x.type === 'x-consistent-hash' && 'x-shard-replicas' in x.arguments;

/**
 * @param {string} vhost
 * @param {string} name
 * @returns {Promise<object[]>} The queues in which an exchange's delayed messages wait. A node that was once alone has two.
 */
async function delayQueues(vhost, name) {
  const queues = await get(path`queues/${vhost}`, { name: 'amq.delayed', columns: 'name,messages,uncounted_queues' });
  return queues.filter(q => delayingExchange(q.name) === name);
}

/**
 * @param {string} vhost
 * @param {string} name
 * @returns {Node[]}
 */
export function exchangePage(vhost, name) {
  const source = path`exchanges/${vhost}/${name}`, bindable = name !== 'amq.default';
  const removal = h('span');
  const load = async () => {
    const x = await getWithHistory(source, exchangeEvents);
    // Without its exchange, a sharded queue would leave its shards behind.
    patch(removal, !name.startsWith('amq.') && !isSharded(x) && deleteExchangeButton(vhost, name));
    return { ...x, waitingIn: isDelayed(x) && await delayQueues(vhost, name) };
  };
  return [
    pageHead(name, `Exchange in virtual host ${vhost}`, removal),
    live(load, x => columns(
      exchangeChart(x),
      card('Details', facts({
        Type: x.type, Features: exchangeFeatures(x), Arguments: pairs(x.arguments), Policy: x.policy,
        'Arguments with no effect': idleArguments(x.arguments, exchangeArguments(x)).join(', '),
        'Part of sharded queue': isSharded(x) && [shardedQueueLink(vhost, name), h('small', {}, 'Resize or delete it there.')],
        'Messages in': count(x.message_stats.publish_in), 'Messages out': count(x.message_stats.publish_out),
        'Messages delayed': x.waitingIn && x.waitingIn.map((q, i) => [i > 0 && ' + ', h('a', { href: path`#/queues/${vhost}/${q.name}` }, counted(q, 'messages'))]),
      })))),
    card('Routes to', bindingList(`${source}/bindings/source`, 'destination'), bindable && bindButton({ vhost, source: name })),
    bindable && card('Receives from', bindingList(`${source}/bindings/destination`, 'source')),
    publishCard(vhost, name),
  ];
}
