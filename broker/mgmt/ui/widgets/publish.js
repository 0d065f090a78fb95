import { get, path, send } from '../core/api.js';
import { refresh } from '../core/live.js';
import { isDelayed } from './arguments.js';
import { form } from './form.js';
import { card } from './layout.js';
import { toast } from './toast.js';

/** Those that have no field of their own. */
const propertyNames = [
  'content_type', 'content_encoding', 'priority', 'correlation_id', 'reply_to', 'expiration', 'message_id', 'timestamp', 'type', 'user_id', 'app_id', 'cluster_id',
];

/**
 * The broker would publish the message without an unknown property.
 * @param {object} properties
 * @returns {void}
 */
function checkProperties(properties) {
  const unknown = Object.keys(properties).filter(name => !propertyNames.includes(name));
  if (unknown.length === 0) return;
  throw new Error(`Nothing was published. Not a property: ${unknown.join(', ')}. Make it a header, or use one of ${propertyNames.join(', ')}.`);
}

/**
 * @param {string} vhost
 * @param {string} exchange
 * @param {string} [routingKey] Asked for unless given.
 * @returns {HTMLElement}
 */
export function publishCard(vhost, exchange, routingKey) {
  const source = path`exchanges/${vhost}/${exchange}`;
  const submit = async ({ headers, properties, ...values }) => {
    checkProperties(properties);
    const waits = headers['x-delay'] > 0 && isDelayed(await get(source));
    const { routed } = await send('POST', `${source}/publish`, {
      routing_key: routingKey ?? values.routing_key, payload: values.payload, payload_encoding: values.base64 ? 'base64' : 'string',
      properties: { ...properties, delivery_mode: values.persistent ? 2 : 1, headers: Object.keys(headers).length ? headers : undefined },
    });
    if (!routed) throw new Error('The message was not routed: no queue received it, and it is gone.');
    toast(waits ? 'Published. It is not routed until its delay is over.' : 'Published, and routed to at least one queue.');
    refresh();
  };
  return card('Publish a message', form({
    verb: 'Publish', submit,
    fields: [
      ...routingKey === undefined ? [{ name: 'routing_key', label: 'Routing key' }] : [],
      { name: 'payload', label: 'Payload', type: 'lines' },
      { name: 'headers', label: 'Headers', type: 'table', noun: 'header' },
      { name: 'properties', label: 'Properties', type: 'table', noun: 'property', names: propertyNames, untyped: true },
      { name: 'persistent', label: 'Persistent', type: 'checkbox', value: true },
      { name: 'base64', label: 'The payload is base64', type: 'checkbox' },
    ],
  }));
}
