import { h } from '../core/dom.js';
import { count, counted, rate } from '../core/format.js';
import { empty } from './layout.js';

/**
 * @typedef {object} Column
 * @property {string} title
 * @property {string} [field] A dotted JSON path: what it sorts by, and shows unless cell is set.
 * @property {(row: any) => import('../core/dom.js').Child} [cell]
 * @property {'number' | 'buttons' | 'prose'} [kind] Prose breaks anywhere, so that long names leave room for the rest.
 */

/** @type {(row: object, field: string) => any} */
const at = (row, field) => field.split('.').reduce((value, name) => value?.[name], row);

/** @type {(title: string, field: string, format?: (n: number) => string) => Column} */
export const numberColumn = (title, field, format = count) =>
  ({ title, field, kind: 'number', cell: row => h('span', { class: at(row, field) ? null : 'muted' }, format(at(row, field))) });

/** @type {(title: string, field: string, format?: (n: number) => string) => Column} For the counts of queues, which may be unknown. */
export const countedColumn = (title, field, format) =>
  ({ title, field, kind: 'number', cell: row => h('span', { class: row[field] ? null : 'muted' }, counted(row, field, format)) });

/** @type {(title: string, counter: string) => Column} */
export const rateColumn = (title, counter) => numberColumn(title, `message_stats.${counter}_details.rate`, rate);

/** @type {(cell: Column['cell']) => Column} */
export const buttonColumn = cell => ({ title: 'Actions', kind: 'buttons', cell });

/** @type {Column} */
export const vhostColumn = { title: 'Virtual host', field: 'vhost', kind: 'prose' };

/**
 * @param {{columns: Column[], key?: (row: any) => any[], none: string}} spec
 *   key tells rows apart, by default by vhost and name. none is shown for no rows.
 * @param {object[]} rows
 * @param {{by: string, reverse: boolean, choose: (column: Column) => void}} [order] Makes it sortable.
 * @returns {HTMLElement}
 */
export function table({ columns, key = row => [row.vhost, row.name], none }, rows, order) {
  if (rows.length === 0) return empty(none);
  const heading = column => h('th',
    { scope: 'col', class: column.kind, 'aria-sort': order && order.by === column.field && (order.reverse ? 'descending' : 'ascending') },
    order && column.field ? h('button', { type: 'button', onclick: () => order.choose(column) }, column.title) : h('span', {}, column.title));
  return h('div.scroll', { 'data-key': 'table' }, h('table', {},
    h('thead', {}, h('tr', {}, columns.map(heading))),
    h('tbody', {}, rows.map(row => h('tr', { 'data-key': JSON.stringify(key(row)) },
      columns.map(column => h('td', { class: column.kind }, column.cell ? column.cell(row) : at(row, column.field))))))));
}
