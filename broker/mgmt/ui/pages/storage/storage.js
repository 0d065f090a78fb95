import { get } from '../../core/api.js';
import { h, patch } from '../../core/dom.js';
import { bytes, count, percent, plural, share } from '../../core/format.js';
import { live } from '../../core/live.js';
import { card, columns, meter, notice, pageHead, tiles } from '../../widgets/layout.js';
import { queueLink } from '../../widgets/links.js';
import { numberColumn, table, vhostColumn } from '../../widgets/table.js';
import { gcCard, watchGC } from './gc.js';
import { latencyCard } from './latency.js';
import { rotNotice, scrubCard } from './scrub.js';
import { segmentMap } from './segments.js';

/** @type {(sum: {queues: number, messages: number, message_bytes: number, message_bytes_kept?: number}) => string} */
const unlisted = sum => `${plural(sum.queues, 'queue')}, with ${plural(sum.messages, 'message')} and ${bytes(sum.message_bytes)}` +
  (sum.message_bytes_kept ? `, and ${bytes(sum.message_bytes_kept)} kept.` : '.');

/** @type {(q?: object) => number} */
const weight = q => (q?.message_bytes ?? 0) + (q?.message_bytes_kept ?? 0);

/**
 * @param {object} s The answer of api/store.
 * @param {(segment: number) => void} show Points out a segment in the map.
 * @returns {HTMLElement}
 */
function holderCard({ node, queues, smaller_queues: smaller, hidden_queues: hidden, unserved_queues: unserved, deleted_queues: deleted }, show) {
  const most = weight(queues[0]);
  const spec = {
    none: `No queue holds a message on ${node}.`,
    columns: [
      { title: 'Queue', kind: 'prose', cell: q => queueLink(q.vhost, q.name) }, numberColumn('Size', 'message_bytes', bytes),
      { title: 'Relative size', cell: q => meter(share(weight(q), most), q.message_bytes_kept > q.message_bytes ? 'ochre' : 'teal') },
      numberColumn('Of it unacked', 'message_bytes_unacknowledged', bytes),
      ...queues.some(q => q.messages_kept) ? [numberColumn('Kept besides', 'message_bytes_kept', bytes)] : [],
      vhostColumn, numberColumn('Messages', 'messages'),
      {
        title: 'Oldest in', kind: 'number',
        cell: q => q.oldest_segment > 0 && h('button', { type: 'button', onclick: () => show(q.oldest_segment) }, `segment ${q.oldest_segment}`),
      },
    ],
  };
  return card('Queues that hold the disk', [
    (queues.length > 0 || hidden.queues + deleted.queues + unserved === 0) && table(spec, queues),
    smaller.queues > 0 && h('p.muted', {}, `Smaller, and not listed: ${unlisted(smaller)}`),
    hidden.queues > 0 && h('p.muted', {}, `In virtual hosts where you have no permissions: ${unlisted(hidden)}`),
    deleted.queues > 0 && h('p.muted', {}, h('a', { href: '#/queues' }, 'Deleted'), `, and kept for an undo: ${unlisted(deleted)}`),
    unserved > 0 && notice(`Queues with no leader, whose counts are old or missing here: ${count(unserved)}.`),
  ]);
}

/**
 * @param {{lost_messages: number, rebuilt_indexes: number, mended_bytes: number, set_aside_files: number}} d
 * @returns {HTMLElement | false}
 */
function damageNotice(d) {
  return d.lost_messages + d.rebuilt_indexes + d.mended_bytes + d.set_aside_files > 0 && notice(
    `Damage since start-up: ${plural(d.lost_messages, 'message')} lost, ${plural(d.mended_bytes, 'byte')} mended, ` +
    `indexes rebuilt: ${count(d.rebuilt_indexes)}, files set aside: ${count(d.set_aside_files)}. The broker’s log has the details.`);
}

/**
 * @param {object} s The answer of api/store.
 * @returns {HTMLElement}
 */
function totals(s) {
  const shared = s.bytes_saved_by_sharing, { compression } = s.settings;
  return tiles(
    ['Free space', bytes(s.disk_free), `alarm at ${bytes(s.disk_free_limit)}`],
    ['On disk', bytes(s.file_bytes), `in ${plural(s.files, 'file')}`],
    ['Live data', bytes(s.live_bytes), plural(s.references, 'reference') + (s.messages_kept > 0 ? ', with the kept' : '')],
    ...s.messages_kept > 0 ? [['Kept', bytes(s.message_bytes_kept), `${plural(s.messages_kept, 'message')}, for a rewind or an undo`]] : [],
    ['Saved by sharing', bytes(shared), `${percent(share(shared, shared + s.live_bytes))} less than a copy per queue`],
    ['Saved by compression', bytes(s.bytes_saved_by_compression), compression === 'none' ? 'compression is off' : `${compression} on cold segments`]);
}

/** @returns {Node[]} */
export function storagePage() {
  const gc = { history: [], events: [] }, map = segmentMap(), below = h('div.live'), node = h('b');
  const load = async () => {
    const store = await get('store');
    watchGC(gc, store);
    return store;
  };
  // The map has handlers and a choice of its own, so it stands outside the region that feeds it.
  const above = live(load, store => {
    patch(node, `Node ${store.node}. `);
    map.update(store);
    patch(below, columns(gcCard(gc, store), latencyCard(store)), holderCard(store, map.show), scrubCard(store.scrub));
    return [rotNotice(store.scrub), damageNotice(store.damage), totals(store)];
  });
  return [pageHead('Storage', [node, 'One log holds every message once, however many queues it reaches.']), above, map.element, below];
}
