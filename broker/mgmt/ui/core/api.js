const readTimeout = 10_000;
// Not the page's own address: fetch refuses one with a user name in it.
const base = location.origin + location.pathname;

let loginLost = () => {};
let reading = new AbortController();

/**
 * @param {() => void} handler Called when the broker no longer knows the login.
 * @returns {void}
 */
export function onLoginLost(handler) {
  loginLost = handler;
}

/**
 * A template tag that encodes each name as one segment of an API path.
 * @param {TemplateStringsArray} parts
 * @param {...string} names
 * @returns {string}
 */
export function path(parts, ...names) {
  return String.raw(parts, ...names.map(encodeURIComponent));
}

/**
 * Calls the API. A refusal is thrown as an Error with the broker's reason and a status.
 * @param {string} method
 * @param {string} target A path under api/.
 * @param {object | Blob} [body]
 * @param {Record<string, any>} [query]
 * @returns {Promise<any>}
 */
export async function send(method, target, body, query) {
  return (await call(method, target, body, query)).answer;
}

/**
 * Ends the login. Reads end first, or those under way would be refused.
 * @returns {Promise<void>}
 */
export async function endLogin() {
  reading.abort();
  try {
    await send('DELETE', 'login');
  } catch (error) {
    reading = new AbortController();
    throw error;
  }
}

/**
 * Declares a queue or the like, which changes nothing if it exists.
 * @param {string} target
 * @param {object} body
 * @returns {Promise<boolean>} Whether it is new.
 */
export async function declare(target, body) {
  return (await call('PUT', target, body)).status === 201;
}

/**
 * A PUT that only replaces, or only creates.
 * @param {'If-Match' | 'If-None-Match'} condition
 * @param {string} target
 * @param {object} body
 * @returns {Promise<void>}
 */
export async function putIf(condition, target, body) {
  await call('PUT', target, body, {}, { [condition]: '*' });
}

/**
 * @param {string} method
 * @param {string} target
 * @param {object | Blob} [body]
 * @param {Record<string, any>} [query]
 * @param {Record<string, string>} [headers]
 * @returns {Promise<{status: number, answer: any}>}
 */
async function call(method, target, body, query = {}, headers = {}) {
  // A browser resolves these even when encoded, and would reach another object.
  if (target.split('/').some(segment => segment === '.' || segment === '..')) {
    throw new Error('A browser cannot address the names "." and "..". Use an AMQP client or the API.');
  }
  let response, text;
  try {
    response = await fetch(new URL(`api/${target}?${new URLSearchParams(query)}`, base), {
      method,
      headers: { ...headers, 'X-Requested-With': 'SiltMQ', 'Content-Type': 'application/json' },
      body: body instanceof Blob ? body : JSON.stringify(body),
      signal: method === 'GET' ? AbortSignal.any([AbortSignal.timeout(readTimeout), reading.signal]) : null,
    });
    text = await response.text();
  } catch (error) {
    // It may well be reachable, and waiting for another node.
    if (error.name === 'TimeoutError') throw Object.assign(new Error(`The broker did not answer within ${readTimeout / 1000} s.`), { status: 0 });
    const doubt = method === 'GET' ? '' : ' It may or may not have carried out the request.';
    throw Object.assign(new Error(`The broker cannot be reached.${doubt}`), { status: 0 });
  }
  const answer = response.headers.get('Content-Type')?.includes('json') && text ? JSON.parse(text) : null;
  if (response.ok) return { status: response.status, answer };
  // A missing permission is a 401 too.
  if (response.status === 401 && answer?.reason === 'Login failed') loginLost();
  throw Object.assign(new Error(answer?.reason ?? `The answer was HTTP ${response.status}.`), { status: response.status });
}

/**
 * @param {string} target
 * @param {Record<string, any>} [query]
 * @returns {Promise<any>}
 */
export function get(target, query) {
  return send('GET', target, undefined, query);
}

/**
 * @param {string} target An API path.
 * @returns {Promise<object | undefined>} Nothing if there is no such object.
 */
export function find(target) {
  return get(target).catch(error => {
    if (error.status !== 404) throw error;
  });
}

/** @type {(list: string) => Promise<number>} */
export const lengthOf = async list => (await get(list, { page: 1, page_size: 1 })).filtered_count;
