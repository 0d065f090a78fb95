import { h, patch } from '../core/dom.js';
import { clock, compact } from '../core/format.js';

const shortestSpan = 30_000, longestSpan = 300_000;
// The samples that a page takes itself are further apart only around a pause.
const longestPoll = 12_000;
const tickSteps = [10, 30, 60, 120, 600, 900, 1800, 7200, 21_600].map(seconds => 1000 * seconds), mostTicks = 6;
// How near the pointer must be to a mark to read it, as a share of the width.
const markReach = 0.015, mostMarksRead = 4;

/** @typedef {{at: number, values: Record<string, number>}} Sample */
/** @typedef {{at: number, text: string}} Mark */
/**
 * @typedef {object} Options
 * @property {(n: number) => string} [axis]
 * @property {number} [base] 1000, or 1024 for bytes.
 * @property {number} [from] The times at the two edges. By default they fit the samples.
 * @property {number} [to]
 * @property {number} [gap] No line joins samples that are further apart.
 * @property {Record<string, number>} [now] The legend's values, if not those of the last sample.
 * @property {Mark[]} [marks]
 */
/** @typedef {Required<Options> & {key: string, history: Sample[], series: Record<string, string>, format: (n: number) => string}} Chart */

// A refresh keeps a chart's elements and their handlers, which therefore look up its data here.
/** @type {Map<string, Chart>} */
const shown = new Map();
/** @type {{key: string, at: number} | null} The time that is being read, by pointer or keyboard. */
let pointed = null;
addEventListener('hashchange', () => { pointed = null; });

/**
 * Adds the present values to a history, and drops what has left the chart.
 * @param {Sample[]} history
 * @param {Record<string, number>} values
 * @returns {void}
 */
export function record(history, values) {
  const at = Date.now();
  history.push({ at, values });
  while (history[0].at < at - longestSpan) history.shift();
}

/** @type {(ms: number) => string} With the day, unless that is today. */
export const when = ms => new Date(ms).toDateString() === new Date().toDateString() ? clock(ms)
  : `${new Date(ms).toLocaleDateString('en-GB', { day: 'numeric', month: 'short' })}, ${clock(ms)}`;

/**
 * @param {number} peak
 * @param {number} base
 * @returns {number} A round number above the peak whose half is round too.
 */
function ceiling(peak, base) {
  const unit = base ** Math.floor(Math.log(Math.max(peak, 1)) / Math.log(base));
  return unit * [2, 4, 6, 10, 20, 40, 60, 100, 200, 400, 600, base, 2 * base].find(step => step * unit >= peak * 1.05);
}

/** @type {(c: Chart, at: number) => number} From 0 to 100. */
const place = (c, at) => Number(Math.min(Math.max(100 * (at - c.from) / (c.to - c.from), 0), 100).toFixed(2));

/**
 * @param {Chart} c
 * @returns {HTMLElement} Round times of the user's day.
 */
function timeAxis(c) {
  const step = tickSteps.find(ms => (c.to - c.from) / ms <= mostTicks) ?? tickSteps.at(-1);
  const zone = 60_000 * new Date(c.to).getTimezoneOffset(), ticks = [];
  for (let at = Math.ceil((c.from - zone) / step) * step + zone; at <= c.to; at += step) ticks.push(at);
  return h('div.x-axis', { 'aria-hidden': 'true' },
    ticks.map(at => h('span', { style: { left: `${place(c, at)}%` } }, clock(at).slice(0, step < 60_000 ? 8 : 5))));
}

/**
 * @param {Chart} c
 * @param {number} top
 * @returns {Element[]} The lines, and shading where nothing was recorded.
 */
function curves(c, top) {
  const runs = [];
  c.history.forEach((s, i) => i && s.at - c.history[i - 1].at <= c.gap ? runs.at(-1).push(s) : runs.push([s]));
  const draw = name => runs.map(run => {
    const line = `M${run.map(s => `${place(c, s.at)} ${(100 - 100 * s.values[name] / top).toFixed(2)}`).join('L')}h0`;
    return [h('path.area', { class: c.series[name], d: `${line}V100H${place(c, run[0].at)}Z` }), h('path.line', { class: c.series[name], d: line })];
  });
  const starts = [c.from, ...runs.map(run => run.at(-1).at)], ends = [...runs.map(run => run[0].at), c.to];
  return [
    starts.map((start, i) => ends[i] - start > 2 * c.gap || i > 0 && i < runs.length
      ? h('div.gap', { style: { left: `${place(c, start)}%`, right: `${100 - place(c, ends[i])}%` } }) : null),
    h('svg', { viewBox: '0 0 100 100', preserveAspectRatio: 'none', 'aria-hidden': 'true' }, Object.keys(c.series).toReversed().map(draw)),
  ];
}

/**
 * @param {Chart} c
 * @param {number} at
 * @returns {HTMLElement} The values and events at a time.
 */
function readout(c, at) {
  const distance = item => Math.abs(item.at - at);
  const nearest = c.history.reduce((a, b) => distance(b) < distance(a) ? b : a, { at: Infinity });
  const sample = distance(nearest) <= c.gap / 2 ? nearest : null, left = place(c, sample?.at ?? at);
  const marks = c.marks.filter(mark => distance(mark) <= markReach * (c.to - c.from));
  return h('div.cursor', { class: left > 50 ? 'late' : null, style: { '--at': `${left}%` } }, h('div.readout', {},
    h('b', {}, when(sample?.at ?? at)),
    sample ? legend(c, sample.values) : h('p.muted', {}, 'Nothing was recorded.'),
    marks.slice(0, mostMarksRead).map(mark => h('p', {}, h('span.muted', {}, `${clock(mark.at)} `), mark.text)),
    marks.length > mostMarksRead && h('p.muted', {}, `and ${marks.length - mostMarksRead} more`)));
}

/** @type {(c: Chart, values: Record<string, number>, tag?: string) => HTMLElement} */
const legend = (c, values, tag = 'div') => h(`${tag}.legend`, {}, Object.entries(c.series).map(([name, colour]) =>
  h('span', { class: colour }, h('i'), name, h('b', {}, c.format(values[name])))));

/**
 * @param {HTMLElement} plot
 * @param {(c: Chart) => number | undefined} choose The time to read, if any.
 * @returns {void}
 */
function point(plot, choose) {
  const c = shown.get(plot.dataset.key), at = choose(c);
  pointed = at === undefined ? null : { key: c.key, at };
  patch(plot.querySelector('output'), pointed && readout(c, at));
}

/** @type {(c: Chart) => number[]} Where the arrow keys stop. */
const stops = c => [...c.history, ...c.marks].map(item => item.at).sort((a, b) => a - b);

/** @type {Record<string, (times: number[], at: number) => number | undefined>} */
const keys = {
  ArrowLeft: (times, at) => times.findLast(time => time < at) ?? times[0],
  ArrowRight: (times, at) => times.find(time => time > at) ?? times.at(-1),
  Home: times => times[0],
  End: times => times.at(-1),
  Escape: () => undefined,
};

const handlers = {
  onpointermove: ({ currentTarget: plot, clientX }) => {
    const box = plot.getBoundingClientRect();
    point(plot, c => c.from + (c.to - c.from) * (clientX - box.left) / box.width);
  },
  onpointerleave: event => point(event.currentTarget, () => undefined),
  onfocus: event => point(event.currentTarget, c => pointed?.key === c.key ? pointed.at : stops(c).at(-1)),
  onblur: event => point(event.currentTarget, () => undefined),
  onkeydown: event => {
    if (!Object.hasOwn(keys, event.key) || event.altKey || event.metaKey) return;
    event.preventDefault();
    point(event.currentTarget, c => keys[event.key](stops(c), pointed?.at ?? Infinity));
  },
};

/**
 * @param {Sample[]} history The oldest first. Without from, to and now it needs at least one.
 * @param {Record<string, string>} series The colour for each name in the samples.
 * @param {(n: number) => string} format
 * @param {Options} [options]
 * @returns {HTMLElement}
 */
export function chart(history, series, format, options = {}) {
  const names = Object.keys(series), last = history.at(-1);
  const { to = last.at, from = Math.min(history[0].at, to - shortestSpan), now = last.values } = options;
  const c = { axis: compact, base: 1000, gap: longestPoll, marks: [], ...options, key: names.join(', '), history, series, format, from, to, now };
  shown.set(c.key, c);
  const top = ceiling(Math.max(0, ...history.flatMap(s => names.map(name => s.values[name]))), c.base);
  return h('figure.chart', {},
    legend(c, now, 'figcaption'),
    h('div.y-axis', { 'aria-hidden': 'true' }, [top, top / 2, 0].map(n => h('span', {}, c.axis(n)))),
    h('div.plot', { 'data-key': c.key, tabindex: 0, role: 'group', 'aria-label': `Chart of ${c.key}. The arrow keys read its values.`, ...handlers },
      curves(c, top),
      c.marks.map(mark => h('i.mark', { style: { left: `${place(c, mark.at)}%` } })),
      h('output', {}, pointed?.key === c.key && readout(c, pointed.at))),
    timeAxis(c));
}
