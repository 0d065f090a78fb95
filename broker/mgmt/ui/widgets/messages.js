import { path, send } from '../core/api.js';
import { h } from '../core/dom.js';
import { bytes, count, moment } from '../core/format.js';
import { refresh } from '../core/live.js';
import { form } from './form.js';
import { badges, card, empty, facts, pairs } from './layout.js';
import { exchangeLink } from './links.js';
import { toast } from './toast.js';

export const shownBytes = 50_000;

/**
 * @param {string} vhost
 * @param {string} exchange
 * @param {string} [routingKey] Asked for unless given.
 * @returns {HTMLElement}
 */
export function publishCard(vhost, exchange, routingKey) {
  return card('Publish a message', form({
    verb: 'Publish',
    fields: [
      ...routingKey === undefined ? [{ name: 'routing_key', label: 'Routing key' }] : [],
      { name: 'payload', label: 'Payload', type: 'lines' },
      { name: 'properties', label: 'Properties', type: 'json', hint: '{"content_type": "text/plain", "headers": {"region": "eu"}}' },
      { name: 'persistent', label: 'Persistent', type: 'checkbox', value: true },
      { name: 'base64', label: 'The payload is base64', type: 'checkbox' },
    ],
    submit: async values => {
      const { routed } = await send('POST', path`exchanges/${vhost}/${exchange}/publish`, {
        routing_key: routingKey ?? values.routing_key, payload: values.payload, payload_encoding: values.base64 ? 'base64' : 'string',
        properties: { delivery_mode: values.persistent ? 2 : 1, ...values.properties },
      });
      if (!routed) throw new Error('The message was published, but no queue received it.');
      toast('Message published');
      refresh();
    },
  }));
}

/**
 * @param {string} vhost
 * @param {object} m A message as the API returns it.
 * @returns {HTMLElement}
 */
export function message(vhost, m) {
  return h('article.message', {},
    facts({
      Position: 'position' in m && count(m.position), Exchange: exchangeLink(vhost, m.exchange), 'Routing key': m.routing_key,
      'Behind it': 'message_count' in m && count(m.message_count), 'Delivery count': m.delivery_count,
      Arrived: m.arrived_at && moment(m.arrived_at), 'Published by': m.user, Connection: m.connection,
      Expires: m.expires_at && moment(m.expires_at), Due: m.due_at && moment(m.due_at),
      Size: [bytes(m.payload_bytes), ' ', badges({ unacked: m.unacked, redelivered: m.redelivered, base64: m.payload_encoding === 'base64', truncated: m.truncated })],
    }),
    pairs(m.properties),
    h('pre', {}, m.payload));
}

/**
 * @param {string} vhost
 * @param {string} queue
 * @returns {HTMLElement}
 */
export function getCard(vhost, queue) {
  const found = h('div.messages', { 'aria-live': 'polite' });
  const modes = { ack_requeue_true: 'Put them back, as redelivered', ack_requeue_false: 'Remove them', reject_requeue_false: 'Reject them (dead-letter)' };
  return card('Get messages', [form({
    verb: 'Get',
    fields: [{ name: 'count', label: 'How many', type: 'number', value: 1, required: true }, { name: 'ackmode', label: 'Afterwards', options: modes }],
    submit: async values => {
      // What is removed is shown whole: there is no other copy.
      const truncate = values.ackmode === 'ack_requeue_true' ? shownBytes : undefined;
      const messages = await send('POST', path`queues/${vhost}/${queue}/get`, { ...values, truncate });
      found.replaceChildren(...messages.map(m => message(vhost, { ...m, truncated: m.payload_bytes > truncate })));
      if (messages.length === 0) found.append(empty('The queue has no ready messages.'));
      refresh();
    },
  }), found]);
}
