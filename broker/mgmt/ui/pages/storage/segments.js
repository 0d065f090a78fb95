import { h, patch } from '../../core/dom.js';
import { bytes, count, percent, share } from '../../core/format.js';
import { setViewParams, viewParam } from '../../core/view.js';
import { card, facts } from '../../widgets/layout.js';

/** @typedef {{first: number, last: number, files: number, file_bytes: number, used_bytes: number, live_bytes: number, references: number, packed: boolean, compression: string, active: boolean, locked: boolean}} Segment */

const kinds = { sealed: 'Sealed', active: 'Being written', packed: 'Packed by GC', compressed: 'Compressed', locked: 'GC at work' };

/** @type {(g: Segment) => keyof kinds} */
const kindOf = g => g.locked ? 'locked' : g.active ? 'active' : g.compression !== 'none' ? 'compressed' : g.packed ? 'packed' : 'sealed';

/** @type {(g: Segment) => string} */
const segmentName = g => g.first === g.last ? `Segment ${g.first}` : `Segments ${g.first}–${g.last}`;

/** @type {(g: Segment) => string} */
const liveShare = g => percent(share(g.live_bytes, g.used_bytes));

/**
 * @param {Segment} g
 * @param {boolean} chosen
 * @returns {HTMLElement}
 */
function cell(g, chosen) {
  const room = g.active ? Math.max(g.file_bytes, g.used_bytes) : g.used_bytes;
  const height = n => n > 0 ? `max(2px, ${(100 * share(n, room)).toFixed(1)}%)` : '0%';
  return h('div.segment', {
    class: kindOf(g), 'data-key': g.first, role: 'option', 'aria-selected': String(chosen), tabindex: chosen ? 0 : -1,
    'aria-label': `${segmentName(g)}, ${kinds[kindOf(g)]}, ${liveShare(g)} live, ${bytes(g.file_bytes)} on disk`,
    style: { '--live': height(g.live_bytes), '--used': height(g.used_bytes) },
  }, h('i'), h('span', {}, g.first, g.last > g.first && '+'));
}

/**
 * @param {Segment} g
 * @param {object[]} queues Those that hold the most.
 * @returns {HTMLElement}
 */
function details(g, queues) {
  const waiting = queues.filter(q => q.oldest_segment >= g.first && q.oldest_segment <= g.last).map(q => q.name);
  return h('div.inspector', { class: kindOf(g) },
    h('h3', {}, h('i.swatch'), segmentName(g)),
    facts({
      State: kinds[kindOf(g)] + (g.compression === 'none' ? '' : ` (${g.compression})`),
      Live: `${bytes(g.live_bytes)} · ${liveShare(g)}`, Dead: bytes(Math.max(g.used_bytes - g.live_bytes, 0)),
      'On disk': bytes(g.file_bytes) + (g.files > 1 ? ` in ${g.files} files` : ''), References: count(g.references),
      'Oldest of': waiting.join(', ') || '–',
    }));
}

/**
 * The log as a row of vessels, each filled to its live share. It is one tab stop; arrow keys move within.
 * @returns {{element: HTMLElement, update: (store: object) => void, show: (segment: number) => void}}
 */
export function segmentMap() {
  let store, chosen = Number(viewParam('segment')) || Infinity; // a segment number, which outlives the file that holds it
  const grid = h('div.segments', { role: 'listbox', 'aria-label': 'Segments, oldest first', 'aria-orientation': 'horizontal' });
  const legend = h('div.legend'), inspector = h('div');
  const position = () => {
    const found = store.segments.findIndex(g => g.last >= chosen);
    return found < 0 ? store.segments.length - 1 : found;
  };
  const describe = g => patch(inspector, g && details(g, store.queues));
  const draw = () => {
    const { segments, settings } = store, at = position(), focused = grid.contains(document.activeElement);
    grid.dataset.size = segments.length > 600 ? 'tiny' : segments.length > 160 ? 'small' : segments.length > 48 ? 'medium' : 'large';
    grid.style.setProperty('--threshold', `${100 * settings.gc_threshold}%`);
    patch(grid, segments.map((g, i) => cell(g, i === at)));
    const byKind = Map.groupBy(segments, kindOf);
    patch(legend,
      Object.entries(kinds).map(([kind, label]) => h('span', { class: kind }, h('i.swatch'), label, h('b', {}, count(byKind.get(kind)?.length)))),
      h('span', {}, h('i.threshold'), `compacted under ${percent(settings.gc_threshold)} live`));
    describe(segments[at]);
    // GC may have removed the focused segment.
    if (focused && !grid.contains(document.activeElement)) grid.children[at]?.focus({ preventScroll: true });
  };
  const choose = ({ target }) => {
    const element = target.closest('.segment'), before = grid.children[position()];
    if (!element) return;
    chosen = Number(element.dataset.key);
    Object.assign(before, { ariaSelected: 'false', tabIndex: -1 });
    Object.assign(element, { ariaSelected: 'true', tabIndex: 0 });
    describe(store.segments[position()]);
  };
  grid.addEventListener('focusin', event => {
    choose(event);
    setViewParams({ segment: chosen }, { replace: true });
  });
  grid.addEventListener('pointermove', choose);
  grid.addEventListener('keydown', event => {
    const across = getComputedStyle(grid).gridTemplateColumns.split(' ').length, last = grid.children.length - 1;
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across, Home: -Infinity, End: Infinity }[event.key];
    if (!step) return;
    event.preventDefault();
    grid.children[Math.max(0, Math.min(position() + step, last))].focus();
  });
  return {
    element: card('Segments', [grid, inspector, h('small', {}, 'Oldest first. Solid is live data, with what is kept for a rewind, pale is dead, and empty is not yet written. A + marks a file that GC merged from several segments.')], legend),
    update: next => {
      store = next;
      draw();
    },
    show: segment => {
      chosen = segment;
      draw();
      grid.children[position()].focus();
    },
  };
}
