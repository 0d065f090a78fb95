import { find, putIf } from './api.js';

/**
 * Adds a definition without replacing one, or changes one without reviving it or undoing another's change.
 * @param {string} target
 * @param {object} body
 * @param {object} [old] For a change: the fields that the form showed, as the broker gave them.
 * @returns {Promise<void>}
 */
export async function save(target, body, old) {
  if (!old) return putIf('If-None-Match', target, body);
  // The broker's own refusal tells of a deletion.
  const now = await find(target) ?? old;
  const changed = Object.keys(old).filter(key => JSON.stringify(old[key]) !== JSON.stringify(now[key]));
  if (changed.length) throw new Error(`Someone has changed its ${changed.join(' and ')} since this form was opened. Nothing was saved.`);
  return putIf('If-Match', target, body);
}
