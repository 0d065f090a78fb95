import { h } from '../../core/dom.js';
import { plural } from '../../core/format.js';
import { badge } from '../../widgets/layout.js';
import { numberColumn } from '../../widgets/table.js';

// What the pages of shovels and of federation share.

const tones = { running: 'good', blocked: 'bad', error: 'bad', absent: 'bad' };

/** @type {(state: string) => HTMLElement} */
export const linkState = state => badge(state === 'absent' ? 'not running' : state, tones[state]);

/** @type {(link: object) => boolean} A node of release 0.1 does not say, and knows it while the link runs. */
const knowsBacklog = link => link.backlog_known ?? (link.state ?? link.status) === 'running';

/** @type {(column: import('../../widgets/table.js').Column, isKnown: (link: object) => boolean) => import('../../widgets/table.js').Column} */
const ifKnown = (column, isKnown) => ({ ...column, cell: link => isKnown(link) ? column.cell(link) : h('span.muted', {}, 'unknown') });

/** @type {(moved: string) => import('../../widgets/table.js').Column[]} moved is the title of the first. */
export const countColumns = moved => [
  ifKnown(numberColumn(moved, 'forwarded'), link => link.node),
  ifKnown(numberColumn('In flight', 'pending'), link => link.node),
  ifKnown(numberColumn('Backlog', 'backlog'), knowsBacklog),
];

/**
 * @param {object[]} links
 * @returns {string} The messages that they have yet to move.
 */
export function unmoved(links) {
  if (!links.every(knowsBacklog)) return 'an unknown number of messages';
  return plural(links.reduce((sum, link) => sum + link.backlog + link.pending, 0), 'message');
}
