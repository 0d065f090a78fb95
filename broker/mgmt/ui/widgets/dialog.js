import { send } from '../core/api.js';
import { h } from '../core/dom.js';
import { refresh } from '../core/live.js';
import { inChosenVHost } from '../core/view.js';
import { form } from './form.js';
import { button } from './layout.js';
import { toast } from './toast.js';

/** @typedef {import('../core/dom.js').Child} Child */

/**
 * @typedef {import('./form.js').Form & {title: string, text?: Child | (() => Promise<Child>), next?: string, layout?: string}} Dialog
 *   A function as text is called at each opening, and the button waits for it. next is the address to go to afterwards,
 *   in the chosen vhost unless it has a query of its own.
 *   layout is a class that sets the fields side by side.
 */

/**
 * @param {Dialog} spec Its submit gives false to keep the dialog open.
 * @returns {HTMLDialogElement} Open, until submit has succeeded or the user cancels.
 */
function open({ title, text, layout, ...spec }) {
  let working = false;
  const setWorking = now => {
    working = now;
    cancel.ariaDisabled = String(now);
    dialog.closedBy = now ? 'none' : 'closerequest';
  };
  const submit = async values => {
    setWorking(true);
    try {
      if (await spec.submit(values) !== false) dialog.close();
    } catch (error) {
      // Going back closes even a dialog that is working.
      if (!dialog.open) toast(`${title} failed: ${error.message}`);
      throw error;
    } finally {
      setWorking(false);
    }
  };
  const about = h('div.about');
  const tell = words => about.replaceChildren(...h('div', {}, words).childNodes);
  tell(typeof text === 'function' ? 'Checking…' : text);
  const ready = typeof text === 'function' ? Promise.resolve().then(text).finally(tell).then(tell) : undefined;
  const cancel = button('Cancel', () => working || dialog.close());
  const dialog = h('dialog', { class: layout, 'aria-label': title, oncancel: () => !working, onclose: () => dialog.remove() },
    h('h2', {}, title), about, form({ ...spec, submit, ready }, cancel));
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/**
 * Opens a form over the page. It closes once submit has succeeded, and cannot be cancelled meanwhile.
 * If submit gives a string or an element, that is what the user is told. If it gives false, nothing was done and the form stays.
 * @param {Dialog} spec
 * @returns {void}
 */
export function ask({ next, ...spec }) {
  const submit = async values => {
    const outcome = await spec.submit(values);
    if (outcome === false) return false;
    toast(typeof outcome === 'string' || outcome instanceof Node ? outcome : `${spec.title}: done`);
    if (next && dialog.open) location.hash = next.includes('?') ? next : inChosenVHost(next);
    else refresh();
    return true;
  };
  const dialog = open({ ...spec, submit });
}

/**
 * Asks once more before something is lost. In a submit: `if (!await confirmLoss(…)) return false`.
 * @param {Pick<Dialog, 'title' | 'text' | 'verb'>} spec
 * @returns {Promise<boolean>} Whether the user agreed.
 */
export function confirmLoss(spec) {
  return new Promise(resolve => {
    const dialog = open({ ...spec, danger: true, submit: async () => resolve(true) });
    dialog.addEventListener('close', () => resolve(false));
  });
}

/**
 * A button that opens a form and is named after it.
 * @param {Dialog} spec
 * @returns {HTMLElement}
 */
export function formButton(spec) {
  return button(spec.title, () => ask(spec), 'primary');
}

/**
 * A button that sends a DELETE once the user has confirmed it.
 * @param {string} verb
 * @param {string} what Such as "queue orders".
 * @param {string} target The API path.
 * @param {Partial<Dialog>} [more]
 * @returns {HTMLElement}
 */
export function deleteButton(verb, what, target, more) {
  const title = `${verb} ${what}`;
  const onclick = () => ask({ title, verb, danger: true, text: 'This cannot be undone.', submit: () => send('DELETE', target), ...more });
  return h('button.danger', { type: 'button', 'aria-label': title, onclick }, verb);
}
