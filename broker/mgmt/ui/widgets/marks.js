// The audit's events, as marks on a chart and as a list under it.
import { get } from '../core/api.js';
import { h } from '../core/dom.js';
import { capital, countedAs } from '../core/format.js';
import { when } from './chart.js';
import { actorOf, auditPeriod } from './events.js';

const limit = 100;

/** @type {{key?: string, at?: number, answers?: Promise<object[]>}} A chart is redrawn more often than the audit is searched. */
let lastSearch = {};

/**
 * @typedef {object} Subject The events that belong on a chart.
 * @property {Record<string, string>[]} searches Queries of the audit, which no event matches twice.
 * @property {(event: object) => boolean} keep
 * @property {string} [name] It goes without saying in the marks.
 */
/** @typedef {{marks: import('./chart.js').Mark[], caveat?: string}} Marks The newest first, and why some may be missing. */

/** @type {(event: object) => boolean} An exchange, a policy or a user may have a queue's name. */
const concernsQueue = e => /^(queue|messages|move)\./.test(e.type) || e.details?.destination_kind === 'queue';

/** @type {(q: {vhost: string, name: string}) => Subject} */
export const queueEvents = ({ vhost, name }) => ({ searches: [{ vhost, name }], keep: concernsQueue, name });

/** @type {(q: {vhost: string, name: string, shards: {name: string}[]}) => Subject} The name of each shard has that of the whole in it. */
export const shardedQueueEvents = ({ vhost, name, shards }) => ({
  searches: [{ vhost, text: name }], name,
  keep: e => !e.type.startsWith('binding.') && (e.name === name || shards.some(shard => shard.name === e.name) && e.type !== 'queue.created'),
});

/** @type {(x: {vhost: string, name: string}) => Subject} */
export const exchangeEvents = ({ vhost, name }) => ({
  searches: name ? [{ vhost, text: name }] : [], name,
  keep: e => e.type.startsWith('exchange.') && e.name === name || e.details?.source_name === name,
});

/** @type {() => Subject} What takes messages away, or changes how they flow. */
export const notableEvents = () => ({
  searches: ['queue.purged', 'queue.deleted', 'messages', 'policy', 'vhost.deleted', 'connection.forced'].map(type => ({ type })),
  keep: e => e.type !== 'queue.deleted' || e.messages > 0 || e.details?.uncounted_queues > 0,
});

/**
 * @param {object} e
 * @param {string} [implied]
 * @returns {string} Such as "Queue purged by ann from 10.0.0.7:5100: 30 messages".
 */
function describe(e, implied) {
  const what = capital(e.type.replaceAll('.', ' '));
  return [
    what, e.name && e.name !== implied && ` (${e.name})`, ` by ${actorOf(e)}`, e.source && ` from ${e.source}`,
    ('messages' in e || e.details?.uncounted_queues) && `: ${countedAs({ ...e.details, messages: e.messages }, 'messages', 'message')}`,
  ].filter(Boolean).join('');
}

/**
 * A chart is worth showing without its marks, so this does not fail.
 * @param {Subject} subject
 * @param {number} since
 * @param {string} range Its name.
 * @returns {Promise<Marks>}
 */
export async function loadMarks({ searches, keep, name }, since, range) {
  const key = JSON.stringify([searches, range]), at = performance.now();
  if (key !== lastSearch.key || at - lastSearch.at >= auditPeriod) {
    lastSearch = { key, at, answers: Promise.all(searches.map(search => get('audit', { ...search, since, limit }))) };
  }
  let answers;
  try {
    answers = await lastSearch.answers;
  } catch (error) {
    return { marks: [], caveat: `The events could not be read: ${error.message}` };
  }
  const events = answers.flatMap(answer => answer.events).filter(keep).sort((a, b) => b.time - a.time);
  const silent = [...new Set(answers.flatMap(answer => answer.silent ?? []))];
  const caveats = [
    (events.length > limit || answers.some(answer => answer.more)) && 'There were too many events to mark the older ones.',
    silent.length > 0 && `Events on ${silent.join(', ')} are missing, for lack of an answer.`,
  ];
  return { marks: events.slice(0, limit).map(e => ({ at: e.time, text: describe(e, name) })), caveat: caveats.filter(Boolean).join(' ') || undefined };
}

/** @type {(events: Marks) => HTMLElement} */
export const eventList = ({ marks, caveat }) => h('div.marked', {},
  h('ol', { 'aria-label': 'Marked events' }, marks.map(mark => h('li', {}, h('time.muted', {}, when(mark.at)), mark.text))),
  caveat && h('p.muted', {}, caveat));
