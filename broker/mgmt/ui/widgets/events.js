// The audit's events, as a table.
import { get } from '../core/api.js';
import { h } from '../core/dom.js';
import { count, moment } from '../core/format.js';
import { live } from '../core/live.js';
import { address } from '../core/view.js';
import { card, noneHeard, pairs, silenceNotice } from './layout.js';
import { table } from './table.js';

/** A search reads the history of every node, so it is repeated less often than a list. */
export const auditPeriod = 6000;

const mostInCard = 5;

/** @type {(e: object) => string} The broker and ctl are no users. */
export const actorOf = e => ({ broker: 'the broker', ctl: 'siltmq ctl' })[e.via] ?? e.user;

/** @type {import('./table.js').Column[]} */
const columns = [
  { title: 'When', cell: e => [moment(e.time), h('small', {}, `on ${e.node}`)] },
  { title: 'Event', field: 'type' },
  { title: 'Object', kind: 'prose', cell: e => [e.name, e.vhost && h('small', {}, `in ${e.vhost}`)] },
  { title: 'Who', kind: 'prose', cell: e => [actorOf(e), e.source && h('small', {}, `${e.source}, ${e.via}`)] },
  { title: 'Messages', kind: 'number', cell: e => e.messages !== undefined && count(e.messages) },
  { title: 'Details', cell: e => pairs(e.details) },
];

/**
 * @param {{events: object[], silent?: string[]}} answer
 * @param {string} none
 * @returns {import('../core/dom.js').Child}
 */
export function eventTable({ events, silent }, none) {
  return [silenceNotice(silent), table({ columns, none: silent?.length ? noneHeard : none, key: e => [e.time, e.node, e.type, e.vhost, e.name] }, events)];
}

/**
 * The last few events of a search, with a link to all.
 * @param {string} title
 * @param {Record<string, string>} search As the audit page has it in its address.
 * @param {string} none
 * @param {RegExp} [types] Tells the object from those of other kinds that have its name.
 * @returns {HTMLElement}
 */
export function eventCard(title, search, none, types = /./) {
  const recent = ({ events, silent }) => eventTable({ events: events.filter(e => types.test(e.type)).slice(0, mostInCard), silent }, none);
  return card(title, live(() => get('audit', search), recent, auditPeriod), h('a', { href: address('#/audit', search) }, 'Search the audit'));
}
