import { get, path } from '../core/api.js';
import { h } from '../core/dom.js';
import { count } from '../core/format.js';
import { live } from '../core/live.js';
import { addressWith, setViewParams, viewParam } from '../core/view.js';
import { namesAt } from './fields.js';
import { noneHeard, silenceNotice } from './layout.js';
import { table } from './table.js';
import { toast } from './toast.js';

const pageSize = 50;
const typingPause = 200;

/**
 * @typedef {Parameters<typeof table>[0] & {source: string, search?: boolean, byVHost?: boolean | 'first', vhost?: string, query?: object}} List
 *   source is an API path. search adds a filter by name, and byVHost a choice of source/{vhost}, or if 'first' of vhosts/{vhost}/source.
 *   vhost is for a page that makes that choice itself, and query goes with each request.
 */

/** @typedef {(changes: object, options?: {replace?: boolean}) => void} Change */

/**
 * A live table that the broker filters, sorts and pages. All three are kept in the address.
 * @param {List} spec
 * @returns {HTMLElement}
 */
export function list(spec) {
  const hasToolbar = spec.search || spec.byVHost;
  // A page has one list with a toolbar at most. The keys of any other start with its name, as in "bindings.sort".
  const prefix = hasToolbar ? '' : `${spec.source.split('/').at(-1)}.`;
  const view = Object.fromEntries(['filter', 'regex', 'sort', 'reverse', 'page'].map(key => [key, viewParam(prefix + key)]));
  view.vhost = spec.byVHost ? viewParam('vhost') : spec.vhost ?? '';

  const remember = (changes, options) => {
    Object.assign(view, changes);
    if (region.isConnected) setViewParams(Object.fromEntries(Object.entries(changes).map(([key, value]) => [prefix + key, value])), options);
  };
  /** @type {Change} */
  const change = (changes, options) => {
    remember({ page: '', ...changes }, options);
    region.refresh();
  };
  const sourceIn = vhost => spec.byVHost === 'first' ? path`vhosts/${vhost}/` + spec.source : spec.source + path`/${vhost}`;
  const load = () => get(view.vhost ? sourceIn(view.vhost) : spec.source, {
    ...spec.query,
    name: view.filter, use_regex: Boolean(view.regex), sort: view.sort, sort_reverse: Boolean(view.reverse), page: view.page || 1, page_size: pageSize,
  }).catch(error => {
    if (!error.message.startsWith('page_out_of_range')) throw error;
    remember({ page: '' }, { replace: true });
    return load();
  });
  const choose = ({ field, kind }) => change({ sort: field, reverse: view.sort === field ? !view.reverse : kind === 'number' });
  const none = page => page.silent ? noneHeard : view.filter ? 'Nothing matches the filter.' : spec.none;
  const region = live(load, page => [
    silenceNotice(page.silent),
    table({ ...spec, none: none(page) }, page.items, { by: view.sort, reverse: view.reverse, choose }),
    (hasToolbar || page.page_count > 1) && page.item_count > 0 && pager(page, change),
  ]);
  return h('div.list', {},
    hasToolbar && h('div.toolbar', {}, spec.search && search(view, change), spec.byVHost && vhostChoice(vhost => change({ vhost }))), region);
}

/**
 * @param {{filter: string, regex: string | boolean}} view
 * @param {Change} change
 * @returns {HTMLElement[]}
 */
function search(view, change) {
  let timer;
  const oninput = ({ target }) => {
    clearTimeout(timer);
    timer = setTimeout(() => change({ filter: target.value }, { replace: Boolean(view.filter && target.value) }), typingPause);
  };
  return [
    h('input', { type: 'search', 'aria-label': 'Filter by name', placeholder: 'Filter by name', value: view.filter, oninput }),
    h('label.checkbox', {}, h('span', {}, 'Regex'),
      h('input', { type: 'checkbox', checked: Boolean(view.regex), onchange: ({ target }) => change({ regex: target.checked }) })),
  ];
}

/**
 * A choice of vhosts that starts at the one in the address, even if there is no such vhost.
 * @param {(vhost: string) => void} choose Given "" for all.
 * @returns {HTMLElement}
 */
function vhostChoice(choose) {
  const chosen = viewParam('vhost');
  const select = h('select', { 'aria-label': 'Virtual host', onchange: () => choose(select.value) }, h('option', { value: '' }, 'All virtual hosts'));
  namesAt('vhosts').then(names => {
    if (chosen && !names.includes(chosen)) names.push(chosen);
    select.append(...names.map(name => h('option', { value: name, selected: name === chosen }, name)));
  }, error => toast(error.message));
  return select;
}

/** @type {() => HTMLElement} A choice of vhosts that builds the whole page anew. */
export const pageVHostChoice = () => vhostChoice(vhost => {
  location.hash = addressWith({ vhost });
});

/**
 * @param {{page: number, page_count: number, item_count: number, filtered_count: number}} answer
 * @param {Change} change
 * @returns {HTMLElement}
 */
function pager({ page, page_count: last, item_count: shown, filtered_count: total }, change) {
  const before = (page - 1) * pageSize;
  const step = (label, to) => {
    const possible = to >= 1 && to <= last && to !== page;
    return h('button', { type: 'button', 'aria-disabled': String(!possible), onclick: possible && (() => change({ page: to })) }, label);
  };
  return h('footer.pager', {},
    h('span.muted', {}, `${count(before + 1)}–${count(before + shown)} of ${count(total)}`),
    last > 1 && h('div.actions', {}, step('First', 1), step('Previous', page - 1), step('Next', page + 1), step('Last', last)));
}
