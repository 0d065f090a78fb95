import { h } from '../core/dom.js';

export const toasts = h('div.toasts', { role: 'status' });

/**
 * Tells for a few seconds how an action ended.
 * @param {string | HTMLElement} text An element has buttons, and stays for longer.
 * @returns {void}
 */
export function toast(text) {
  const line = text instanceof Node ? text : h('p', {}, text);
  toasts.replaceChildren(line);
  setTimeout(() => line.remove(), line === text ? 60_000 : 5000);
}
