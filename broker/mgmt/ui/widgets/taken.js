// The messages that Get has removed from their queues. This tab has the only copy, so they are
// kept across later Gets, other pages and reloads, until the user discards them or logs out.
import { user } from '../core/user.js';

/** @type {() => string} Users, and brokers under different path prefixes, share the storage. */
const key = () => JSON.stringify(['siltmq.taken', location.pathname, user.name]);

/** @type {Record<string, object[]> | undefined} A change of user reloads the page. */
let taken;
let stored = true;

/** @type {() => Record<string, object[]>} */
const byQueue = () => taken ??= JSON.parse(sessionStorage.getItem(key())) ?? {};

/** @type {(queue: string) => object[]} The queue is given by its API path. */
export const takenFrom = queue => byQueue()[queue] ?? [];

/** @type {() => boolean} Whether a reload would find them all. The browser's storage holds a few megabytes. */
export const takenAreStored = () => stored;

/**
 * @param {string} queue Its API path.
 * @param {object[]} messages
 * @returns {void}
 */
export function setTaken(queue, messages) {
  byQueue()[queue] = messages;
  try {
    sessionStorage.setItem(key(), JSON.stringify(taken));
    stored = true;
  } catch {
    stored = false;
  }
}

/** @type {() => {name: string, messages: number}[]} The queues of which the tab has messages. */
export const takenCounts = () => Object.entries(byQueue())
  .map(([queue, messages]) => ({ name: decodeURIComponent(queue.split('/').at(-1)), messages: messages.length }))
  .filter(queue => queue.messages > 0);

/** @returns {void} */
export function discardAllTaken() {
  taken = {};
  stored = true;
  sessionStorage.removeItem(key());
}

addEventListener('beforeunload', event => {
  if (!stored) event.preventDefault();
});
