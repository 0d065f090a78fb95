import { h } from '../../core/dom.js';
import { bytes, count, plural } from '../../core/format.js';
import { card, notice } from '../../widgets/layout.js';
import { queueLink } from '../../widgets/links.js';
import { numberColumn, table, vhostColumn } from '../../widgets/table.js';

/**
 * @typedef {{started_at: string, ended_at?: string, files: number, bytes: number, damaged_messages: number, mended_messages: number, error?: string}} Pass
 * @typedef {{interval_seconds: number, rate: number, current: ?Pass, last: ?Pass, damaged_messages: number, queues: object[]}} Scrub
 */

/** @type {(time: string) => string} */
const when = time => new Date(time).toLocaleString();

/**
 * @param {Scrub} scrub
 * @returns {HTMLElement | false}
 */
export function rotNotice(scrub) {
  return scrub.damaged_messages > 0 && notice(`The scrub has found ${plural(scrub.damaged_messages, 'damaged message')} with no intact copy on this node.`);
}

/**
 * @param {Scrub} scrub
 * @returns {HTMLElement}
 */
export function scrubCard({ interval_seconds: interval, rate, current, last, queues }) {
  const spec = {
    columns: [
      { title: 'Queue', kind: 'prose', cell: q => queueLink(q.vhost, q.name) }, vhostColumn, numberColumn('Damaged messages', 'messages'),
      { title: 'Reason', kind: 'prose', cell: q => q.reason },
    ],
  };
  return card('Scrub', [
    h('p.muted', {}, interval > 0 ? `It looks for damage in the background, at ${bytes(rate)} a second.` : 'It runs only when asked, by “siltmq ctl scrub”.'),
    current ? h('p', {}, `A pass has read ${bytes(current.bytes)} since ${when(current.started_at)}.`) : false,
    h('p', {}, last
      ? `The last pass ended ${when(last.ended_at)}, after ${bytes(last.bytes)}. Newly damaged messages: ${count(last.damaged_messages)}, mended: ${count(last.mended_messages)}.`
      : 'No pass has ended yet.'),
    last?.error ? notice(`It ended early: ${last.error}`) : false,
    queues.length > 0 && table(spec, queues),
  ]);
}
