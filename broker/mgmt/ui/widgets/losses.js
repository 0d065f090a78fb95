// The buttons that destroy queues, exchanges and bindings. Each reads afresh what would be lost, names it, and reports what was.
import { get, lengthOf, path, send } from '../core/api.js';
import { h } from '../core/dom.js';
import { capital, count, countedAs, plural } from '../core/format.js';
import { address } from '../core/view.js';
import { isDelayed } from './arguments.js';
import { undoDeletionButton } from './deleted.js';
import { deleteButton } from './dialog.js';
import { paragraphs } from './layout.js';
import { windowOf } from './past.js';
import { outageOf, settingOf } from './risks.js';
import { undoChoice, withDismiss } from './undo.js';

const shownNames = 5;

/** @type {(text: string) => HTMLElement} */
const strong = text => h('b', {}, text);

/** @type {(q: object) => string} */
const messagesOf = q => q.uncounted_queues
  ? countedAs(q, 'messages', 'message')
  : `${plural(q.messages_ready, 'ready message')} and ${count(q.messages_unacknowledged)} unacknowledged`;

/** @type {(items: {name: string}[]) => string} */
const namesOf = items => items.slice(0, shownNames).map(item => item.name).join(', ') + (items.length > shownNames ? ', …' : '');

/** @type {(q: object) => string | false} */
const staleCounts = q => ['down', 'minority'].includes(q.state) && outageOf(q).text;

/**
 * @param {object} q
 * @returns {Promise<string[]>} A sentence for each running move that takes from it or feeds it.
 */
async function runningMoves(q) {
  const moves = (await get(path`moves/${q.vhost}`)).filter(m => m.state === 'running' && !m.dry_run && m.action !== 'delete');
  return moves.map(m => {
    const progress = `is running, with ${count(m.moved)} of at most ${plural(m.total, 'message')} done`;
    if (m.action === 'rewind') return [m.queue, m.destination].includes(q.name) && `A rewind of ${m.queue} ${progress}.`;
    if (m.queue === q.name) return `A ${m.action} from this queue ${progress}. Those that it has not reached will be lost.`;
    const feeds = m.destination === q.name || m.destinations?.[q.name];
    return feeds && `A ${m.action} from ${m.queue} into this queue ${progress}. Those that wait here have left ${m.queue}, and will be lost.`;
  });
}

/**
 * @param {string} vhost
 * @param {{source: string}[]} bindings Those that are about to go.
 * @returns {Promise<string[]>} A sentence for each exchange that goes with them, or whose delayed messages need them.
 */
async function effectsOnSources(vhost, bindings) {
  if (bindings.length === 0) return [];
  const going = Map.groupBy(bindings, b => b.source);
  const exchanges = await get(path`exchanges/${vhost}`, { columns: 'name,auto_delete,messages_delayed,uncounted_queues' });
  return Promise.all(exchanges.filter(x => going.has(x.name)).map(async x => {
    const delayed = (x.messages_delayed > 0 || x.uncounted_queues > 0) && countedAs(x, 'messages_delayed', 'delayed message');
    if (x.auto_delete && await lengthOf(path`exchanges/${vhost}/${x.name}/bindings/source`) <= going.get(x.name).length) {
      return `Exchange ${x.name} is auto-delete and has no other binding, so it will be deleted too${delayed ? `, with ${delayed}` : ''}.`;
    }
    return delayed && `Exchange ${x.name} holds ${delayed}. Those that match no binding when they fall due will be lost.`;
  }));
}

/**
 * @param {string} vhost
 * @param {string} name
 * @returns {Promise<string[]>} A sentence on the queues that dead-letter to an exchange, and one on the exchanges whose alternate it is.
 */
async function effectsOnSenders(vhost, name) {
  const [queues, exchanges, policies] = await Promise.all([
    get(path`queues/${vhost}`, { columns: 'name,arguments,effective_policy_definition' }),
    get(path`exchanges/${vhost}`, { columns: 'name,arguments,policy' }),
    get(path`policies/${vhost}`),
  ]);
  const alternateOf = x => x.arguments['alternate-exchange'] ?? policies.find(p => p.name === x.policy)?.definition['alternate-exchange'];
  const dying = queues.filter(q => settingOf(q, 'dead-letter-exchange') === name);
  const unrouted = exchanges.filter(x => x.name !== name && alternateOf(x) === name);
  return [
    dying.length > 0 && `It is the dead-letter exchange of ${plural(dying.length, 'queue')} (${namesOf(dying)}), whose dead letters will have nowhere to go.`,
    unrouted.length > 0 && `It is the alternate of ${plural(unrouted.length, 'exchange')} (${namesOf(unrouted)}), whose unrouted messages will be dropped.`,
  ];
}

/**
 * @param {string} vhost
 * @param {string} name
 * @param {string} [delayedFor] The exchange whose delayed messages it holds.
 * @returns {HTMLElement}
 */
export function purgeQueueButton(vhost, name, delayedFor) {
  const source = path`queues/${vhost}/${name}`;
  let choice;
  const text = async () => {
    const q = await get(source);
    const fate = (verb, more) => [strong(capital(countedAs(q, 'messages_ready', 'ready message'))), ` will be ${verb}, and any that arrive before you confirm.`, more];
    const staysKept = q.rewind_window > 0 && q.purge_undoable;
    choice = undoChoice(
      fate('purged', ' For ten minutes that can be undone, unless the disk runs short.'),
      staysKept ? fate('purged', ` The queue’s rewind window of ${windowOf(q)} still keeps them, and their space is free only after that.`) : fate('lost'),
      q.purge_final_because);
    return paragraphs(
      choice.summary,
      q.messages_unacknowledged > 0 && `The ${count(q.messages_unacknowledged)} unacknowledged will stay.`,
      delayedFor && `They are the delayed messages of exchange ${delayedFor}, which will never deliver them.`,
      q.shard_of && `This is one shard of ${q.shard_of}. The others keep their messages.`,
      ...await runningMoves(q), staleCounts(q), choice.box);
  };
  const submit = async () => {
    const lost = await send('DELETE', `${source}/contents`, undefined, { report: true, undoable: !choice.isFinal() });
    return `Purged ${plural(lost.messages, 'message')} from ${name}.`;
  };
  return deleteButton('Purge', `queue ${name}`, source, { text, submit });
}

/**
 * @param {string} vhost
 * @param {string} name
 * @returns {HTMLElement}
 */
export function deleteQueueButton(vhost, name) {
  const source = path`queues/${vhost}/${name}`;
  let shownEmpty, choice;
  const text = async () => {
    const [q, all] = await Promise.all([get(source), get(`${source}/bindings`)]);
    const bindings = all.filter(b => b.source !== '');
    shownEmpty = q.messages === 0 && !staleCounts(q);
    choice = undoChoice(
      ['The queue will be deleted, with ', strong(messagesOf(q)), '. For ten minutes that can be undone, unless the disk runs short.'],
      ['The queue will be lost, with ', strong(messagesOf(q)), '.'],
      !q.deletion_undoable && (q.deletion_final_because ?? 'the node runs release 0.1'));
    return paragraphs(
      choice.summary,
      `It has ${countedAs(q, 'consumers', 'consumer')} to cancel and ${plural(bindings.length, 'binding')} to remove.`,
      ...await runningMoves(q), ...await effectsOnSources(vhost, bindings), staleCounts(q), choice.box);
  };
  const submit = async () => {
    // Whoever agreed to delete an empty queue has not agreed to lose what came since.
    const undoable = !choice.isFinal();
    const deleted = await send('DELETE', source, undefined, { report: true, 'if-empty': shownEmpty, undoable });
    const outcome = `Deleted queue ${name}, with ${messagesOf(deleted)}.`;
    return undoable ? withDismiss(outcome, undoDeletionButton(deleted)) : outcome;
  };
  return deleteButton('Delete', `queue ${name}`, source, { text, submit, next: address('#/queues', { vhost }) });
}

/**
 * @param {string} vhost
 * @param {string} name
 * @returns {HTMLElement}
 */
export function deleteExchangeButton(vhost, name) {
  const source = path`exchanges/${vhost}/${name}`;
  const read = async () => {
    const [x, outgoing, incoming] = await Promise.all([get(source), lengthOf(`${source}/bindings/source`), get(`${source}/bindings/destination`)]);
    const delayed = isDelayed(x) ? ` and ${countedAs(x, 'messages_delayed', 'delayed message')}` : '';
    return { incoming, contents: plural(outgoing + incoming.length, 'binding') + delayed };
  };
  const text = async () => {
    const { incoming, contents } = await read();
    return paragraphs(h('span', {}, 'The exchange will be lost, with ', strong(contents), '.'),
      ...await effectsOnSenders(vhost, name), ...await effectsOnSources(vhost, incoming));
  };
  const submit = async () => {
    const { contents } = await read();
    await send('DELETE', source);
    return `Deleted exchange ${name}, which had ${contents}.`;
  };
  return deleteButton('Delete', `exchange ${name}`, source, { text, submit, next: address('#/exchanges', { vhost }) });
}

/**
 * @param {string} vhost
 * @param {string} name
 * @returns {HTMLElement}
 */
export function deleteShardedQueueButton(vhost, name) {
  const source = path`sharded-queues/${vhost}/${name}`;
  const text = async () => {
    const [q, incoming] = await Promise.all([get(source), get(path`exchanges/${vhost}/${name}/bindings/destination`)]);
    return paragraphs(
      h('span', {}, `Its exchange and ${plural(q.shards.length, 'shard')} will be lost, with `, strong(messagesOf(q)), '. This cannot be undone.'),
      `It has ${countedAs(q, 'consumers', 'consumer')} to cancel and ${plural(incoming.length, 'binding')} to remove.`,
      q.state === 'degraded' && `A shard is not served, so its counts are ${q.uncounted_queues ? 'unknown' : 'the last known'}.`,
      ...(await Promise.all(q.shards.map(shard => runningMoves({ vhost, name: shard.name })))).flat(),
      ...await effectsOnSenders(vhost, name), ...await effectsOnSources(vhost, incoming));
  };
  const submit = async () => {
    const q = await get(source);
    await send('DELETE', source);
    return `Deleted sharded queue ${name}, which had ${plural(q.shards.length, 'shard')}, ${messagesOf(q)}.`;
  };
  return deleteButton('Delete', `sharded queue ${name}`, source, { text, submit, next: address('#/sharded-queues', { vhost }) });
}

/**
 * @param {object} b A binding.
 * @param {string} target Its API path.
 * @returns {HTMLElement}
 */
export function unbindButton(b, target) {
  const what = `${b.destination} from ${b.source}`;
  const selector = `the key “${b.routing_key}”${Object.keys(b.arguments).length ? ` and the arguments ${JSON.stringify(b.arguments)}` : ''}`;
  const text = async () => paragraphs(
    h('span', {}, strong('1 binding'), `, with ${selector}, will be removed. Messages that it has already routed stay.`),
    ...await effectsOnSources(b.vhost, [b]));
  const submit = async () => {
    await send('DELETE', target);
    return `Unbound ${what}, with ${selector}.`;
  };
  return deleteButton('Unbind', what, target, { text, submit });
}
