import { h } from '../core/dom.js';

/** @typedef {import('../core/dom.js').Child} Child */

/** @type {(title: string, about?: Child, ...actions: Child[]) => HTMLElement} */
export const pageHead = (title, about, ...actions) =>
  h('header.page-head', {}, h('div', {}, h('h1', {}, title), about && h('p', {}, about)), h('div.actions', {}, actions));

/** @type {(title: string, body: Child, ...aside: Child[]) => HTMLElement} */
export const card = (title, body, ...aside) =>
  h('section.card', { 'data-key': title }, h('header', {}, h('h2', {}, title), h('div.actions', {}, aside)), body);

/** @type {(...cards: Child[]) => HTMLElement} Side by side where there is room. */
export const columns = (...cards) => h('div.columns', {}, cards);

/** @type {(...items: [label: string, value: Child, note?: Child][]) => HTMLElement} */
export const tiles = (...items) => h('dl.tiles', {}, items.map(([label, value, note]) =>
  h('div', {}, h('dt', {}, label), h('dd.figure', {}, value), note && h('dd.muted', {}, note))));

/** @type {(items: Record<string, Child>) => HTMLElement} Empty values are left out. */
export const facts = items => h('dl.facts', {}, Object.entries(items).map(([label, value]) =>
  value ? h('div', {}, h('dt', {}, label), h('dd', {}, value)) : null));

/** @type {(text: Child) => HTMLElement} */
export const notice = text => h('p.notice', { role: 'alert' }, text);

/** @type {(...texts: Child[]) => HTMLElement[]} Empty ones are left out. */
export const paragraphs = (...texts) => texts.filter(Boolean).map(text => h('p', {}, text));

/** @type {(...items: Child[]) => HTMLElement} Empty ones are left out. */
export const bullets = (...items) => h('ul', {}, items.filter(Boolean).map(item => h('li', {}, item)));

/** @type {(nodes?: string[], effect?: string) => HTMLElement | false} Says that a list or a total is partial. */
export const silenceNotice = (nodes = [], effect = 'This list lacks whatever is there.') => nodes.length > 0 &&
  h('p.notice', { role: 'status', 'data-key': 'silent' }, `No answer from ${nodes.join(', ')}. ${effect}`);

/** What an empty list says under that notice, since it may not be empty. */
export const noneHeard = 'Nothing on the nodes that answered.';

/** @type {(text: string) => HTMLElement} */
export const empty = text => h('p.empty', {}, text);

/** @type {(label: string, onclick: () => void, kind?: string) => HTMLElement} */
export const button = (label, onclick, kind) => h('button', { type: 'button', class: kind, onclick }, label);

/** @type {(text: string, tone?: 'good' | 'bad') => HTMLElement} */
export const badge = (text, tone) => h('span.badge', { class: tone }, text);

/** @type {(flags: Record<string, any>) => HTMLElement} A badge for each that is set. */
export const badges = flags => h('span.badges', {}, Object.keys(flags).filter(name => flags[name]).map(name => badge(name)));

/** @type {(table?: object) => HTMLElement | null} Arguments, headers and the like. */
export const pairs = (table = {}) => Object.keys(table).length === 0 ? null : h('span.badges', {},
  Object.entries(table).map(([key, value]) => h('code.pair', {}, h('span.muted', {}, `${key}: `), JSON.stringify(value))));

/** @type {(fraction: number, colour?: string) => HTMLElement} Decorates a figure given beside it. */
export const meter = (fraction, colour = 'teal') =>
  h('span.meter', { class: colour }, h('i', { style: { width: `${100 * fraction}%` } }));
