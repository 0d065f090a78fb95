// What a move would cost, found out and confirmed before it starts.
import { find, get, path, send } from '../core/api.js';
import { h } from '../core/dom.js';
import { count, plural } from '../core/format.js';
import { confirmLoss } from './dialog.js';
import { pairs, paragraphs } from './layout.js';
import { windowOf } from './past.js';
import { arrivalRisks } from './risks.js';

/** @typedef {{action: string, destination?: string, filter?: object, limit?: number, rate?: number, dry_run?: boolean} & Past} Request */

/** @typedef {{to?: string, left_as?: string, purge?: string}} Past What a rewind selects. */

/** @typedef {{moved: number, exact: boolean, destinations?: Record<string, number>}} Tally If it is not exact, moved is an upper bound. */

const countingTime = 3000;
const countingPause = 100;

/** @type {(q: object, request: Request) => Promise<object>} */
export const startMove = (q, request) => send('POST', path`queues/${q.vhost}/${q.name}/moves`, request);

/** @type {(m: object) => string} */
export const movePath = m => path`moves/${m.vhost}/${m.id}`;

/** @type {(request: Request) => boolean} */
const hasFilter = request => Object.keys(request.filter).length > 0;

/** @type {(request: Request) => import('../core/dom.js').Child} */
export function selectionOf({ filter, left_as }) {
  const parts = pairs({ ...left_as && { left_as }, ...filter });
  return parts ? h('span', {}, 'The filter is ', parts) : 'There is no filter.';
}

/**
 * Gives a move a few seconds to end.
 * @param {object} m
 * @returns {Promise<object>} The move as it then stands.
 */
export async function awaitMove(m) {
  const deadline = Date.now() + countingTime;
  while (m.state === 'running' && Date.now() < deadline) {
    await new Promise(resolve => setTimeout(resolve, countingPause));
    m = await get(movePath(m));
  }
  return m;
}

/**
 * @param {object} q
 * @param {Request} request
 * @returns {Promise<object>} The move. If its state is "running", it took too long and is cancelled.
 */
export async function dryRun(q, request) {
  const m = await awaitMove(await startMove(q, { ...request, dry_run: true }));
  if (m.state === 'running') await send('DELETE', movePath(m));
  return m;
}

/** @type {(q: object, request: Request) => number} */
const mostMoved = (q, request) => Math.min(q.messages_ready, request.limit ?? Infinity);

/**
 * Counts what a move would take. That needs a dry run if it selects, which is given a few seconds.
 * @param {object} q
 * @param {Request} request
 * @returns {Promise<Tally>}
 */
async function tally(q, request) {
  if (!hasFilter(request) && request.action !== 'replay') return { moved: mostMoved(q, request), exact: true };
  const m = await dryRun(q, request), exact = m.state === 'done';
  return { moved: exact ? m.moved : mostMoved(q, request), exact, destinations: m.destinations };
}

/**
 * @param {object} q
 * @param {Record<string, number>} destinations How many of its messages each queue would get.
 * @param {number} [mostBytes] An upper bound of their size.
 * @returns {Promise<string[]>}
 */
export async function risksAt(q, destinations, mostBytes = q.message_bytes_ready) {
  const risks = [];
  for (const [name, arriving] of Object.entries(destinations)) {
    const target = arriving > 0 && await find(path`queues/${q.vhost}/${name}`);
    if (target) risks.push(...await arrivalRisks(target, arriving, mostBytes));
  }
  return risks;
}

/**
 * Asks the user first if a move would lose messages: its own, or those of a queue that it fills.
 * @param {object} q The source, as just read.
 * @param {Request} request
 * @returns {Promise<Request | false>} What to start.
 */
export async function approveMove(q, request) {
  const { action, destination } = request;
  if (q.uncounted_queues) throw new Error(`${q.name} is down, and what it holds is unknown. Nothing was started.`);
  if (action === 'move' && (await risksAt(q, { [destination]: mostMoved(q, request) })).length === 0) return request;
  const { moved, exact, destinations = {} } = await tally(q, request);
  const amount = h('b', {}, `${exact ? '' : 'Up to '}${count(moved)} of ${plural(q.messages_ready, 'ready message')}`);
  const selection = selectionOf(request);
  if (action === 'delete') {
    if (moved === 0) throw new Error('No ready message matches, so nothing was deleted.');
    const text = paragraphs(h('span', {}, amount, q.rewind_window ? ` will be deleted, and kept only for the queue’s rewind window of ${windowOf(q)}.` : ' will be lost.'), selection);
    // The limit spares what arrives while the user reads.
    return await confirmLoss({ title: 'Delete messages', verb: 'Delete', text }) && { ...request, limit: moved };
  }
  const risks = await risksAt(q, action === 'move' ? { [destination]: moved } : destinations);
  if (action === 'replay' && !exact) risks.push('Not all of them could be looked at in time. More may go to queues that are full, or in which they expire.');
  if (risks.length === 0) return request;
  const [verb, done] = action === 'move' ? ['Move', 'moved'] : ['Replay', 'replayed'];
  const text = paragraphs(h('span', {}, amount, ` will be ${done}.`), selection, ...risks);
  return await confirmLoss({ title: `${verb} messages`, verb, text }) && request;
}
