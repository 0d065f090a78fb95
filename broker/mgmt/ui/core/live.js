import { h, patch } from './dom.js';

const period = 2000;

/** @type {Set<HTMLElement & {refresh: () => Promise<void>, loading: boolean, due: number}>} */
const regions = new Set();

/**
 * Makes a region that redraws itself for as long as it is on the page. Forms
 * belong outside of it.
 * @template T
 * @param {() => Promise<T>} load
 * @param {(data: T) => import('./dom.js').Child} render
 * @param {number} [pause] The least time in ms between loads, for one that costs the broker much.
 * @returns {HTMLElement & {refresh: () => Promise<void>}}
 */
export function live(load, render, pause = 0) {
  const region = h('div.live');
  let newest = 0, data;
  region.refresh = async () => {
    const request = ++newest;
    region.loading = true;
    region.due = performance.now() + pause - period / 2;
    const [answer, error] = await load().then(value => [value], failure => [data, failure]);
    if (request !== newest) return;
    region.loading = false;
    region.classList.toggle('stale', Boolean(error));
    data = error?.status === 404 ? undefined : answer;
    const problem = error?.status === 0 ? null : error?.message; // the banner tells of a lost broker
    patch(region, problem && h('p.notice', { role: 'alert', 'data-key': 'problem' }, problem), data !== undefined && render(data));
  };
  regions.add(region);
  region.refresh();
  return region;
}

/**
 * Reloads every region, as after a change.
 * @returns {void}
 */
export function refresh() {
  for (const region of regions) if (region.isConnected) region.refresh();
}

/** @returns {void} */
function poll() {
  for (const region of regions) {
    if (!region.isConnected) regions.delete(region);
    else if (!document.hidden && !region.loading && performance.now() >= region.due) region.refresh();
  }
}

setInterval(poll, period);
document.addEventListener('visibilitychange', poll);
