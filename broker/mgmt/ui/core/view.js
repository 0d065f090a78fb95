// A view lives in its address: "#/queues?vhost=a&sort=name". The shell builds the page anew
// whenever the user goes to an address, so a page reads its state once and writes each change.

/** @returns {[page: string, params: URLSearchParams]} */
function parts() {
  const [page, ...query] = location.hash.split('?');
  return [page || '#/', new URLSearchParams(query.join('?'))];
}

/** @returns {string[]} The parts of the address between "#/" and the query, still encoded. */
export function viewPath() {
  return parts()[0].slice(2).split('/');
}

/**
 * @param {string} name
 * @returns {string} Empty if the address does not have it.
 */
export function viewParam(name) {
  return parts()[1].get(name) ?? '';
}

/**
 * @param {string} page Such as "#/queues".
 * @param {Record<string, any>} params Those that are empty, false or undefined are left out.
 * @returns {string}
 */
export function address(page, params) {
  const query = String(new URLSearchParams(Object.entries(params).filter(([, value]) => value || value === 0)));
  return query ? `${page}?${query}` : page;
}

let chosenVHost = '';

/**
 * Carries the chosen vhost along. The page of one object has no choice, and leaves it as it was.
 * @param {string} page Such as "#/queues".
 * @returns {string}
 */
export function inChosenVHost(page) {
  if (viewPath().length === 1) chosenVHost = viewParam('vhost');
  return address(page, { vhost: chosenVHost });
}

/**
 * @param {Record<string, any>} changes An empty value removes its key.
 * @returns {string} The present address, but for them.
 */
export function addressWith(changes) {
  const [page, params] = parts();
  return address(page, { ...Object.fromEntries(params), ...changes });
}

/**
 * Writes to the address without building the page anew, and sends the window a "viewchange" event.
 * @param {Record<string, any>} changes An empty value removes its key.
 * @param {{replace?: boolean}} [options] replace makes no step for the back button, as suits typing.
 * @returns {void}
 */
export function setViewParams(changes, { replace } = {}) {
  const next = addressWith(changes);
  if (next === location.hash) return;
  history[replace ? 'replaceState' : 'pushState'](null, '', next);
  dispatchEvent(new Event('viewchange'));
}
