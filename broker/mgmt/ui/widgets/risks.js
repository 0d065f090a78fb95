// What may befall the messages in a queue, in words.
import { find, lengthOf, path } from '../core/api.js';
import { bytes, count, duration, plural } from '../core/format.js';

/**
 * A queue's setting as the broker resolves it: the lower of two limits, and otherwise the argument before the policy.
 * @param {object} q
 * @param {string} key As in a policy.
 * @returns {any}
 */
export function settingOf(q, key) {
  const values = [q.arguments[`x-${key}`], q.effective_policy_definition[key]].filter(value => value !== undefined);
  return typeof values[0] === 'number' ? Math.min(...values) : values[0];
}

/**
 * @param {{state: string, node?: string, members?: string[], online?: string[], uncounted_queues?: number}} q
 * @returns {{label: string, text: string} | undefined} Nothing if the queue is served, with all its replicas.
 */
export function outageOf({ state, node, members, online, uncounted_queues: uncounted }) {
  const offline = members?.filter(member => !online.includes(member)) ?? [];
  const absent = offline.length ? ` Offline: ${offline.join(', ')}.` : '';
  const stopped = `It neither takes nor delivers messages, and its counts are ${uncounted ? 'unknown: it may hold messages' : 'the last known'}.`;
  if (state === 'minority') return { label: 'minority', text: `Too few of this queue’s replicas are online. ${stopped}${absent}` };
  if (state === 'down') return { label: 'down', text: `This queue is down: ${members ? 'it has no leader' : `its node ${node} cannot be reached`}. ${stopped}${absent}` };
  if (offline.length === 0) return undefined;
  return { label: 'at risk', text: `This queue is at risk: it is served by ${online.length} of its ${members.length} replicas.${absent}` };
}

/**
 * @param {object} q
 * @returns {Promise<string>} What becomes of the messages that it rejects or drops. It follows "they will be".
 */
export async function deadLetterFate(q) {
  const name = settingOf(q, 'dead-letter-exchange'), key = settingOf(q, 'dead-letter-routing-key');
  if (name === undefined) return 'lost, since the queue has no dead-letter exchange';
  if (name === '' && key) {
    return await find(path`queues/${q.vhost}/${key}`) ? `dead-lettered to queue ${key}` : `lost, since the dead-letter queue ${key} does not exist`;
  }
  if (name === '') return 'dead-lettered to the queue that their routing key names, and lost if there is none';
  const source = path`exchanges/${q.vhost}/${name}`, x = await find(source);
  if (!x) return `lost, since the dead-letter exchange ${name} does not exist`;
  const mayHaveAlternate = x.policy || 'alternate-exchange' in x.arguments;
  if (!mayHaveAlternate && await lengthOf(`${source}/bindings/source`) === 0) return `lost, since the dead-letter exchange ${name} has no bindings`;
  return `dead-lettered to exchange ${name}, and lost if that routes them to no queue`;
}

/**
 * @param {object} q
 * @param {number} arriving How many messages are to be moved into it.
 * @param {number} mostBytes An upper bound of their size.
 * @returns {Promise<string[]>} A sentence for each way in which that would cost messages.
 */
export async function arrivalRisks(q, arriving, mostBytes) {
  const [length, size, ttl, expires] = ['max-length', 'max-length-bytes', 'message-ttl', 'expires'].map(key => settingOf(q, key));
  // A queue that refuses publishes stops the move, which loses nothing.
  const dropsHead = (settingOf(q, 'overflow') ?? 'drop-head') === 'drop-head';
  const excess = q.messages_ready + arriving - length;
  const time = ms => ms < 1000 ? `${ms} ms` : duration(ms);
  const drops = [
    dropsHead && excess > 0 &&
      `${q.name} holds at most ${plural(length, 'message')} and has ${count(q.messages_ready)}. Unless consumers keep up, its oldest ${count(excess)} will be`,
    dropsHead && q.message_bytes_ready + mostBytes > size &&
      `${q.name} holds at most ${bytes(size)} and has ${bytes(q.message_bytes_ready)}. Up to ${bytes(q.message_bytes_ready + mostBytes - size)} of its oldest messages will be`,
    ttl >= 0 && `Messages expire in ${q.name} after ${time(ttl)}. Any of the ${count(arriving)} that are not consumed by then will be`,
  ].filter(Boolean);
  const fate = drops.length > 0 && await deadLetterFate(q);
  return [
    q.uncounted_queues && dropsHead && (length >= 0 || size >= 0) && `${q.name} has a limit, and its depth is unknown. Its oldest messages may be dropped.`,
    ...drops.map(start => `${start} ${fate}.`),
    expires > 0 && `${q.name} is deleted with its messages once it has been unused for ${time(expires)}.`,
    q.auto_delete && `${q.name} is deleted with its messages when its last consumer leaves.`,
  ].filter(Boolean);
}
