import { h } from '../core/dom.js';
import { bytes, count, moment } from '../core/format.js';
import { badges, facts, pairs } from './layout.js';
import { exchangeLink } from './links.js';
import { leftText } from './past.js';

export const shownBytes = 50_000;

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
      Left: m.left_at && leftText(m), Expires: m.expires_at && moment(m.expires_at), Due: m.due_at && moment(m.due_at),
      Size: [bytes(m.payload_bytes), ' ', badges({ unacked: m.unacked, redelivered: m.redelivered && !m.left_at, base64: m.payload_encoding === 'base64', truncated: m.truncated })],
    }),
    pairs(m.properties),
    h('pre', {}, m.payload));
}
