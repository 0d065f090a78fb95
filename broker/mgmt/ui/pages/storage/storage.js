import { get } from '../../core/api.js';
import { h, patch } from '../../core/dom.js';
import { bytes, count, percent, plural, share } from '../../core/format.js';
import { live } from '../../core/live.js';
import { card, columns, meter, notice, pageHead, tiles } from '../../widgets/layout.js';
import { queueLink } from '../../widgets/links.js';
import { numberColumn, table, vhostColumn } from '../../widgets/table.js';
import { gcCard, watchGC } from './gc.js';
import { latencyCard } from './latency.js';
import { segmentMap } from './segments.js';

/**
 * @param {object[]} queues
 * @param {(segment: number) => void} show Points out a segment in the map.
 * @returns {HTMLElement}
 */
function holderCard(queues, show) {
  const most = queues[0]?.message_bytes_ready;
  return card('Queues that hold the disk', table({
    none: 'No queue holds a message.',
    columns: [
      { title: 'Queue', cell: q => queueLink(q.vhost, q.name) }, numberColumn('Ready size', 'message_bytes_ready', bytes),
      { title: 'Relative size', cell: q => meter(share(q.message_bytes_ready, most)) },
      vhostColumn, numberColumn('Messages', 'messages'),
      {
        title: 'Oldest in', kind: 'number',
        cell: q => q.oldest_segment > 0 && h('button', { type: 'button', onclick: () => show(q.oldest_segment) }, `segment ${q.oldest_segment}`),
      },
    ],
  }, queues));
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
    ['On disk', bytes(s.file_bytes), `in ${plural(s.files, 'file')}`],
    ['Live data', bytes(s.live_bytes), plural(s.references, 'reference')],
    ['Saved by sharing', bytes(shared), `${percent(share(shared, shared + s.live_bytes))} less than a copy per queue`],
    ['Saved by compression', bytes(s.bytes_saved_by_compression), compression === 'none' ? 'compression is off' : `${compression} on cold segments`]);
}

/** @returns {Node[]} */
export function storagePage() {
  const gc = { history: [], events: [] }, map = segmentMap(), below = h('div.live');
  const load = async () => {
    const store = await get('store');
    watchGC(gc, store);
    return store;
  };
  // The map has handlers and a choice of its own, so it stands outside the region that feeds it.
  const above = live(load, store => {
    map.update(store);
    patch(below, columns(gcCard(gc, store), latencyCard(store)), holderCard(store.queues, map.show));
    return [damageNotice(store.damage), totals(store)];
  });
  return [pageHead('Storage', 'One log holds every message once, however many queues it reaches.'), above, map.element, below];
}
