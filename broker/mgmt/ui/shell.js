import { h } from './core/dom.js';
import { plural } from './core/format.js';
import { can, logOut, user } from './core/user.js';
import { inChosenVHost, viewPath } from './core/view.js';
import { routes } from './routes.js';
import { banner } from './widgets/banner.js';
import { confirmLoss } from './widgets/dialog.js';
import { bullets, button, notice, pageHead, paragraphs } from './widgets/layout.js';
import { discardAllTaken, takenCounts } from './widgets/taken.js';
import { themeToggle } from './widgets/theme.js';
import { toast, toasts } from './widgets/toast.js';

/** @returns {HTMLElement} */
function menu() {
  const groups = Map.groupBy(routes.filter(r => can(...r.needs)), r => r.group);
  return h('nav', { 'aria-label': 'Pages' }, [...groups].map(([group, members]) => [
    h('p', {}, group),
    members.map(r => h('a', { 'data-path': r.path }, r.title)),
  ]));
}

/**
 * @param {string[]} segments The parts of the address after "#/", still encoded.
 * @returns {Node[]}
 */
function pageAt([path, ...names]) {
  const route = routes.find(r => r.path === (path || 'overview'));
  if (route && !can(...route.needs)) return [pageHead('Not allowed'), notice(`This page needs the ${route.needs.join(' or ')} tag.`)];
  const build = names.length ? route?.detail : route?.page;
  try {
    if (build?.length === names.length) return build(...names.map(decodeURIComponent));
  } catch (error) {
    if (!(error instanceof URIError)) throw error;
  }
  return [pageHead('Not found'), notice('There is no such page.')];
}

/** @returns {Promise<void>} Logs out, and leaves no removed message for whoever uses the tab next. */
async function leave() {
  const copies = takenCounts().map(queue => `${plural(queue.messages, 'message')} from ${queue.name}`);
  const text = [paragraphs('This tab’s copies of what Get removed will be lost. To keep them, choose Save as file on each queue’s page.'), bullets(...copies)];
  if (copies.length > 0 && !await confirmLoss({ title: 'Log out', verb: 'Discard and log out', text })) return;
  discardAllTaken();
  await logOut();
}

/**
 * Draws the menu, and from then on the page that the address names.
 * @param {HTMLElement} body
 * @returns {void}
 */
export function shell(body) {
  const main = h('main', { tabindex: -1 });
  const nav = menu();
  const pointMenu = () => {
    const [current] = viewPath();
    for (const a of nav.querySelectorAll('a')) {
      a.href = inChosenVHost(`#/${a.dataset.path}`);
      a.ariaCurrent = a.dataset.path === (current || 'overview') ? 'page' : null;
    }
  };
  const show = () => {
    for (const dialog of document.querySelectorAll('dialog')) dialog.close();
    main.replaceChildren(...pageAt(viewPath()).filter(Boolean));
    document.title = `${main.querySelector('h1').textContent} · SiltMQ`;
    pointMenu();
    nav.querySelector('[aria-current]')?.scrollIntoView({ block: 'nearest', inline: 'center' });
  };
  toasts.querySelector('.lasting')?.remove(); // it was for the user before
  body.replaceChildren(
    button('Skip to the page', () => main.focus(), 'skip'),
    h('aside.side', {},
      h('a.brand', { href: '#/overview' }, h('img', { src: 'ui/logo.svg', alt: '' }), 'SiltMQ'),
      nav,
      h('div.account', {},
        h('p', { title: user.tags.join(', ') }, h('b', {}, user.name), h('small', {}, user.tags.join(', '))),
        themeToggle(),
        button('Log out', () => leave().catch(error => toast(error.message))))),
    h('div.content', {}, banner(), main),
    toasts);
  addEventListener('viewchange', pointMenu);
  addEventListener('hashchange', () => {
    show();
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  });
  show();
}
