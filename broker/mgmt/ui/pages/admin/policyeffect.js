import { h } from '../../core/dom.js';
import { countedAs, plural } from '../../core/format.js';

/** @typedef {{queues: number, messages: number, uncounted_queues?: number, examples?: string[]}} QueueGroup */

/**
 * @typedef {object} PolicyEffect The broker's preview of a change of policies.
 * @property {QueueGroup} changed
 * @property {number} exchanges
 * @property {Record<string, QueueGroup>} tightened
 * @property {QueueGroup} [unprotected]
 * @property {QueueGroup} [forgetting]
 * @property {number} unfederated
 */

const consequences = {
  'delivery-limit': 'Messages that are returned too often are dropped or dead-lettered.',
  expires: 'A queue that is unused for so long is deleted, with its messages.',
  'max-length': 'Messages beyond it are dropped, dead-lettered or refused.',
  'max-length-bytes': 'Messages beyond it are dropped, dead-lettered or refused.',
  'message-ttl': 'Older messages are dropped or dead-lettered.',
};

/** @type {(group: QueueGroup) => string} */
const queuesIn = ({ queues, examples, ...counts }) =>
  `${plural(queues, 'queue')} with ${countedAs(counts, 'messages', 'message')}${examples ? ` (${examples.join(', ')}${queues > examples.length ? ', …' : ''})` : ''}`;

/** @type {(effect: PolicyEffect) => string} */
export const reachOf = effect => `${queuesIn(effect.changed)} and ${plural(effect.exchanges, 'exchange')}`;

/**
 * @param {PolicyEffect} effect
 * @returns {import('../../core/dom.js').Child[]} A paragraph for each way in which messages may be lost.
 */
export function lossesOf({ tightened, unprotected, forgetting, unfederated }) {
  const losses = Object.entries(tightened).map(([key, group]) => [h('b', {}, `A tighter ${key} applies to ${queuesIn(group)}.`), ' ', consequences[key]]);
  if (unprotected) {
    losses.push([h('b', {}, `It takes the dead-letter exchange, or the refusal when full, from ${queuesIn(unprotected)}.`), ' What they drop from then on may be lost.']);
  }
  if (forgetting) {
    losses.push([h('b', {}, `It shrinks or ends the rewind window of ${queuesIn(forgetting)} kept.`), ' Those that fall outside it cannot be rewound any more.']);
  }
  if (unfederated) {
    losses.push([h('b', {}, `The upstreams of ${plural(unfederated, 'exchange')} change.`), ' A link that ends deletes its buffer at the upstream, with the messages in it.']);
  }
  return losses;
}
