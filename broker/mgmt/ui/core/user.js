import { endLogin, get, send } from './api.js';

// Scripts cannot see the login cookie. This mark spares a request that must fail.
// Brokers under different path prefixes share the storage.
const mark = `siltmq.loggedIn:${location.pathname}`;

/** @type {Element | undefined} */
let kept;

/** @type {{name: string, tags: string[]}} */
export let user;

/** @returns {Promise<boolean>} Whether an earlier login still holds. */
export async function resumeLogin() {
  if (localStorage.getItem(mark)) user = await get('whoami').catch(() => undefined);
  return Boolean(user);
}

/**
 * @param {{username: string, password: string}} credentials
 * @returns {Promise<void>}
 */
export async function logIn(credentials) {
  user = await send('POST', 'login', credentials);
  localStorage.setItem(mark, 'yes');
}

/**
 * Keeps the page for as long as it shows an element, even if the login ends.
 * @param {Element} element Such as the report of the action that ends it.
 * @returns {void}
 */
export function keepPastLogin(element) {
  kept = element;
}

/** @returns {void} */
export function loseLogin() {
  if (!kept?.isConnected) startOver();
}

/**
 * Goes to the login page. A reload leaves nothing of one user's data for the next.
 * @returns {void}
 */
export function startOver() {
  localStorage.removeItem(mark);
  location.reload();
}

/** @returns {Promise<void>} */
export async function logOut() {
  await endLogin();
  startOver();
}

/**
 * Says what to show. The broker decides what is allowed.
 * @param {...string} roles Any one will do.
 * @returns {boolean}
 */
export function can(...roles) {
  return roles.some(role => role === 'management' || user.tags.includes(role)) || user.tags.includes('administrator');
}
