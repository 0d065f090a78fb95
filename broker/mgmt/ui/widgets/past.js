// A queue's past, in words: the messages that have left it and are kept for a rewind or an undo.
import { bytes, duration, moment } from '../core/format.js';

/** Why a message left, by the API's name for it. */
export const causes = {
  acknowledged: 'acknowledged', rejected: 'rejected', expired: 'expired', purged: 'purged',
  maxlen: 'dropped for length', delivery_limit: 'returned too often',
};

export const timeHint = '10m or 2026-01-02T15:04:05Z';

/** @type {(q: object) => boolean} */
export const keepsPast = q => q.rewind_window > 0 || q.messages_kept > 0;

/** @type {(q: object) => string} Such as "1 h 0 min, up to 2 GiB". */
export const windowOf = q =>
  (q.rewind_window < 1000 ? `${q.rewind_window} ms` : duration(q.rewind_window)) + (q.rewind_max_bytes ? `, up to ${bytes(q.rewind_max_bytes)}` : '');

/** @type {(m: object) => string} When and why a message of the past left. */
export const leftText = m =>
  `${m.left_at_earliest ? `between ${moment(m.left_at_earliest)} and ` : ''}${moment(m.left_at)}, ${causes[m.left_as] ?? 'cause not known'}`;
