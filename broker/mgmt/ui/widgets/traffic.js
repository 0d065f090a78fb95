import { get } from '../core/api.js';
import { h } from '../core/dom.js';
import { bytes, count, plural, rate } from '../core/format.js';
import { refresh } from '../core/live.js';
import { setViewParams, viewParam } from '../core/view.js';
import { chart, when } from './chart.js';
import { card, columns } from './layout.js';
import { eventList, loadMarks } from './marks.js';

/** @typedef {import('./chart.js').Sample} Sample */
/** @typedef {{name: string, label: string, age: number, step: number}} Range In seconds. */
/** @typedef {{range: Range, from: number, to: number} & import('./marks.js').Marks} Past */

/** @type {Range[]} The steps are those at which the broker keeps each age. */
const ranges = [
  { name: '10m', label: '10 min', age: 600, step: 5 },
  { name: '1h', label: '1 h', age: 3600, step: 30 },
  { name: '8h', label: '8 h', age: 28_800, step: 300 },
  { name: '1d', label: '1 day', age: 86_400, step: 900 },
];
// The newest sample of a counter is at most this old.
const sampleLag = 6000;

/**
 * Reads an object with its history over the range in the address.
 * @param {string} source
 * @param {(item: object) => import('./marks.js').Subject} [subject] Whose events to mark. What has none has only the shortest range.
 * @returns {Promise<object & {past: Past}>}
 */
export async function getWithHistory(source, subject) {
  const range = subject && ranges.find(r => r.name === viewParam('range')) || ranges[0];
  const query = ['lengths', 'msg_rates', 'data_rates'].flatMap(kind => [[`${kind}_age`, range.age], [`${kind}_incr`, range.step]]);
  const item = await get(source, Object.fromEntries(query));
  const to = brokerTime(item), from = to - 1000 * range.age;
  return { ...item, past: { range, from, to, ...subject ? await loadMarks(subject(item), from, range.name) : { marks: [] } } };
}

/**
 * @param {object} item
 * @returns {number} The present by the broker's clock, from which the browser's may differ.
 */
function brokerTime(item) {
  const depth = item.queue_totals ?? item;
  if (depth.uncounted_queues) return Date.now(); // no sample is of the present
  const present = depth.messages_details?.samples[0];
  const counters = item.message_stats ?? item;
  const latest = (counters.publish_in_details ?? counters.publish_details ?? counters.recv_oct_details)?.samples?.[0];
  return present?.timestamp ?? (latest ? latest.timestamp + sampleLag : Date.now());
}

/** @type {(table: object, change: (value: any) => any) => object} */
const mapValues = (table, change) => Object.fromEntries(Object.entries(table).map(([name, value]) => [name, change(value)]));

/**
 * @param {Record<string, {samples?: object[]}>} details Those of one object, which have the same times.
 * @returns {Sample[]}
 */
function samplesOf(details) {
  const { samples = [] } = Object.values(details)[0] ?? {};
  return samples.map((s, i) => ({ at: s.timestamp, values: mapValues(details, d => d.samples[i].sample) })).reverse();
}

/** @type {(past: Past) => import('./chart.js').Options} */
const frameOf = ({ range, from, to, marks }) => ({ from, to, marks, gap: 1500 * range.step });

/**
 * @param {Past} past
 * @param {object | undefined} stats
 * @param {Record<string, [counter: string, colour: string]>} lines
 * @param {(n: number) => string} [format]
 * @param {import('./chart.js').Options} [scale]
 * @returns {HTMLElement}
 */
function rateChart(past, stats, lines, format = rate, scale = {}) {
  const details = mapValues(lines, ([counter]) => stats?.[`${counter}_details`] ?? { rate: 0 });
  const frame = frameOf(past), totals = samplesOf(details);
  const rates = totals.slice(1).flatMap((s, i) => {
    const before = totals[i], elapsed = s.at - before.at;
    const growth = Object.keys(lines).map(name => [name, 1000 * (s.values[name] - before.values[name]) / elapsed]);
    return elapsed <= frame.gap ? { at: s.at, values: Object.fromEntries(growth) } : [];
  });
  return chart(rates, mapValues(lines, ([, colour]) => colour), format, { ...frame, ...scale, now: mapValues(details, d => d.rate) });
}

/**
 * @param {Past} past
 * @returns {HTMLElement}
 */
function rangePicker({ range }) {
  const choose = r => () => {
    setViewParams({ range: r !== ranges[0] && r.name });
    refresh();
  };
  return h('div.ranges', { role: 'group', 'aria-label': 'Range of the charts' },
    ranges.map(r => h('button', { type: 'button', 'aria-pressed': String(r === range), onclick: choose(r) }, r.label)));
}

/**
 * Finds where a rise began, though the depth before it may waver: it goes back to
 * the lowest tenth of the rise, and on from there for as long as the slope does.
 * @param {number[]} depths The newest first.
 * @param {number} peak An index, as is the result.
 * @returns {number}
 */
function footOf(depths, peak) {
  const least = Math.min(...depths.slice(peak)), rise = depths[peak] - least;
  let foot = depths.findIndex((depth, i) => i >= peak && depth - least <= rise / 10);
  while (depths[foot] - depths[foot + 1] > rise / 200) foot++;
  return foot;
}

/**
 * Says when the largest backlog in the chart began, as exactly as the samples tell.
 * @param {{samples: {sample: number, timestamp: number}[]}} [details]
 * @returns {HTMLElement | null}
 */
function backlogNote({ samples = [] } = {}) {
  const depths = samples.map(s => s.sample), most = Math.max(0, ...depths), peak = depths.lastIndexOf(most);
  if (most === 0) return null;
  const start = footOf(depths, peak), at = i => when(samples[i].timestamp);
  if (start === peak) return h('p.backlog.muted', {}, `The backlog was largest when the samples begin, at ${at(peak)}: ${plural(most, 'message')}.`);
  const began = depths[start] === 0 ? 'began' : `began to grow from ${count(depths[start])}`;
  return h('p.backlog.muted', {}, `The largest backlog ${began} between ${at(start)} and ${at(start - 1)}, and reached ${plural(most, 'message')} by ${at(peak)}.`);
}

const messageLines = { Publish: ['publish', 'ochre'], Deliver: ['deliver_get', 'teal'], Ack: ['ack', 'blue'], Redeliver: ['redeliver', 'rose'] };

/**
 * @param {object & {past: Past}} item A queue, a sharded queue or the overview, from getWithHistory.
 * @returns {import('../core/dom.js').Child}
 */
export function trafficCharts(item) {
  const { past } = item, depth = item.queue_totals ?? item;
  const depths = samplesOf({ Ready: depth.messages_ready_details, Unacked: depth.messages_unacknowledged_details });
  const now = { Ready: depth.messages_ready, Unacked: depth.messages_unacknowledged };
  const format = n => n === undefined ? 'unknown' : count(n);
  return [
    columns(
      card('Message rates', rateChart(past, item.message_stats, messageLines), rangePicker(past)),
      card('Queued messages', [chart(depths, { Ready: 'violet', Unacked: 'blue' }, format, { ...frameOf(past), now }), backlogNote(depth.messages_details)])),
    (past.marks.length > 0 || past.caveat) && card('Marked events', eventList(past)),
  ];
}

/** @type {(x: object & {past: Past}) => HTMLElement} */
export const exchangeChart = x => card('Message rates',
  [rateChart(x.past, x.message_stats, { In: ['publish_in', 'ochre'], Out: ['publish_out', 'teal'] }), eventList(x.past)], rangePicker(x.past));

/** @type {(ch: object & {past: Past}) => HTMLElement} */
export const channelChart = ch => card('Message rates', rateChart(ch.past, ch.message_stats, messageLines));

/** @type {(c: object & {past: Past}) => HTMLElement} */
export const connectionChart = c => card('Data rates',
  rateChart(c.past, c, { 'From client': ['recv_oct', 'ochre'], 'To client': ['send_oct', 'teal'] }, n => `${bytes(n)}/s`, { axis: bytes, base: 1024 }));
