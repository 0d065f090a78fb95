import { get, path, send } from '../core/api.js';
import { h } from '../core/dom.js';
import { countedAs, plural } from '../core/format.js';
import { refresh } from '../core/live.js';
import { confirmLoss } from './dialog.js';
import { form } from './form.js';
import { button, card, empty, notice, paragraphs } from './layout.js';
import { message, shownBytes } from './messages.js';
import { deadLetterFate } from './risks.js';
import { setTaken, takenAreStored, takenFrom } from './taken.js';
import { toast } from './toast.js';

const modes = { ack_requeue_true: 'Put them back', ack_requeue_false: 'Remove them', reject_requeue_false: 'Reject them (dead-letter)' };

/**
 * @param {string} source The queue's API path.
 * @param {number} wanted
 * @param {boolean} rejects
 * @returns {Promise<boolean>}
 */
function confirmRemoval(source, wanted, rejects) {
  const verb = rejects ? 'Reject' : 'Remove';
  const text = async () => {
    const q = await get(source);
    return paragraphs(
      h('span', {}, h('b', {}, `Up to ${plural(wanted, 'message')}`), ` will leave ${q.name}, which has ${countedAs(q, 'messages_ready', 'ready message')}.`),
      rejects ? `They will be ${await deadLetterFate(q)}.` : 'No consumer will get them.',
      'This browser tab keeps a copy until you discard it, log out or close the tab.');
  };
  return confirmLoss({ title: `${verb} messages`, verb, text });
}

/**
 * @param {string} name
 * @param {object[]} messages
 * @returns {void}
 */
function download(name, messages) {
  const href = URL.createObjectURL(new Blob([JSON.stringify(messages, null, 2)], { type: 'application/json' }));
  h('a', { href, download: `${name}.json` }).click();
  URL.revokeObjectURL(href);
}

/**
 * @param {string} vhost
 * @param {string} queue
 * @returns {HTMLElement}
 */
export function getCard(vhost, queue) {
  const source = path`queues/${vhost}/${queue}`;
  const seen = h('div.messages', { 'aria-live': 'polite' }), kept = h('div.taken');
  const discard = async () => {
    const text = `This tab’s copies of ${plural(takenFrom(source).length, 'removed message')} will be lost.`;
    if (!await confirmLoss({ title: 'Discard the copies', verb: 'Discard', text })) return;
    setTaken(source, []);
    showTaken();
  };
  const showTaken = () => {
    const messages = takenFrom(source);
    kept.replaceChildren(...messages.length === 0 ? [] : [
      h('div.pager', {}, h('h3', {}, `${plural(messages.length, 'message')} removed, the latest Get first`),
        h('div.actions', {}, button('Save as file', () => download(queue, messages)), button('Discard', discard, 'danger'))),
      !takenAreStored() && notice('These are too large for the browser to keep across a reload. Save them as a file.'),
      h('div.messages', {}, messages.map(m => message(vhost, m))),
    ].filter(Boolean));
  };
  const look = async values => {
    const messages = await send('POST', `${source}/get`, { ...values, truncate: shownBytes });
    seen.replaceChildren(...messages.map(m => message(vhost, { ...m, truncated: m.payload_bytes > shownBytes })));
    return messages;
  };
  const take = async (values, rejects) => {
    const messages = await send('POST', `${source}/get`, values); // whole, since there may be no other copy
    setTaken(source, [...messages, ...takenFrom(source)]);
    seen.replaceChildren();
    showTaken();
    toast(`${rejects ? 'Rejected' : 'Removed'} ${plural(messages.length, 'message')} from ${queue}.`);
    return messages;
  };
  const submit = async values => {
    const removes = values.ackmode !== 'ack_requeue_true', rejects = values.ackmode === 'reject_requeue_false';
    if (values.count < 1) throw new Error('Get at least one message.');
    if (removes && !await confirmRemoval(source, values.count, rejects)) return;
    const messages = await (removes ? take(values, rejects) : look(values));
    if (messages.length === 0) seen.append(empty('The queue has no ready messages.'));
    refresh();
  };
  showTaken();
  return card('Get messages', [form({
    verb: 'Get', submit,
    fields: [{ name: 'count', label: 'How many', type: 'number', value: 1, required: true }, { name: 'ackmode', label: 'Afterwards', options: modes }],
  }), seen, kept]);
}
