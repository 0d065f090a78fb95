const whole = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 });
const compactly = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

/** @type {(n?: number) => string} */
export const count = (n = 0) => whole.format(n);

/** @type {(n: number) => string} */
export const compact = n => compactly.format(n);

/** @type {(n: number, noun: string, nouns?: string) => string} */
export const plural = (n, noun, nouns = `${noun}s`) => `${count(n)} ${n === 1 ? noun : nouns}`;

/** @type {(text: string) => string} */
export const capital = text => text[0].toUpperCase() + text.slice(1);

/**
 * A count of what is in one or more queues. The API leaves out those that the node has not heard from, and says how many they are.
 * @param {{uncounted_queues?: number}} item
 * @param {string} field
 * @param {(n: number) => string} [format]
 * @returns {string}
 */
export function counted(item, field, format = count) {
  if (!item.uncounted_queues) return format(item[field]);
  return item[field] ? `at least ${format(item[field])}` : 'unknown';
}

/** @type {(item: object, field: string, noun: string) => string} As counted, for a sentence. */
export const countedAs = (item, field, noun) =>
  item.uncounted_queues && !item[field] ? `an unknown number of ${noun}s` : counted(item, field, n => plural(n, noun));

/** @type {(n?: number) => string} */
export const rate = (n = 0) => `${n < 100 ? short.format(n) : count(n)}/s`;

/** @type {(part: number, total: number) => number} From 0 to 1. */
export const share = (part, total) => total > 0 ? Math.min(part / total, 1) : 0;

/** @type {(fraction: number) => string} */
export const percent = fraction => fraction > 0 && fraction < 0.01 ? '<1%' : `${count(100 * fraction)}%`;

/** @type {(us: number) => string} */
export const micros = us => us < 1e3 ? `${count(us)} µs` : us < 1e6 ? `${short.format(us / 1e3)} ms` : `${short.format(us / 1e6)} s`;

/** @type {(ms: number) => string} */
export const clock = ms => new Date(ms).toLocaleTimeString('en-GB');

/** @type {(time: string) => string} */
export const moment = time => new Date(time).toLocaleString('en-GB', { dateStyle: 'medium', timeStyle: 'medium' });

/**
 * @param {number} [n]
 * @returns {string}
 */
export function bytes(n = 0) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB', 'EiB'];
  let unit = 0;
  for (; n >= 1024; n /= 1024) unit++;
  return `${unit && n < 100 ? short.format(n) : count(n)} ${units[unit]}`;
}

/**
 * @param {number} ms
 * @returns {string}
 */
export function duration(ms) {
  const s = Math.max(0, Math.floor(ms / 1000)), m = Math.floor(s / 60), hours = Math.floor(m / 60);
  if (hours >= 24) return `${Math.floor(hours / 24)} d ${hours % 24} h`;
  if (hours) return `${hours} h ${m % 60} min`;
  return m ? `${m} min ${s % 60} s` : `${s} s`;
}
