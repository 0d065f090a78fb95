// The parts of an action that can be undone: the choice in its dialog, and the notice afterwards.
import { h } from '../core/dom.js';
import { refresh } from '../core/live.js';
import { button } from './layout.js';
import { toast } from './toast.js';

/** @typedef {import('../core/dom.js').Child} Child */

/**
 * Offers to make an action final. Put `box` last in the dialog's text, and read `isFinal` in its submit.
 * @param {Child} undoable What the dialog says while the box is not ticked.
 * @param {Child} final What it says while it is.
 * @param {string} [whyFinal] Why there is no choice, if there is none.
 * @returns {{summary: HTMLElement, box: HTMLElement, isFinal: () => boolean}} summary follows the box.
 */
export function undoChoice(undoable, final, whyFinal) {
  const summary = h('span', {}, whyFinal ? final : undoable);
  if (whyFinal) return { summary, box: h('span', {}, `This cannot be undone, since ${whyFinal}.`), isFinal: () => true };
  const onchange = () => summary.replaceChildren(h('span', {}, tick.checked ? final : undoable));
  const tick = h('input', { type: 'checkbox', name: 'free_now', onchange });
  return { summary, box: h('label.checkbox', {}, h('span', {}, 'Free the space now (cannot be undone)'), tick), isFinal: () => tick.checked };
}

/**
 * A button that undoes an action at once, and tells how that went.
 * @param {string} what Such as "the deletion of queue orders".
 * @param {() => Promise<Child>} undo Gives what the user is told.
 * @returns {HTMLElement}
 */
export function undoButton(what, undo) {
  const element = button('Undo', async ({ currentTarget }) => {
    if (currentTarget.ariaDisabled) return;
    currentTarget.ariaDisabled = 'true';
    toast(await undo().catch(error => withDismiss(`Could not undo ${what}: ${error.message}`)));
    currentTarget.ariaDisabled = null;
    refresh();
  });
  element.ariaLabel = `Undo ${what}`;
  return element;
}

/**
 * Makes a notice that stays for a minute, unless it is dismissed or another comes. A dialog's submit may give it.
 * @param {string} text
 * @param {...HTMLElement} buttons Such as an undoButton.
 * @returns {HTMLElement}
 */
export function withDismiss(text, ...buttons) {
  const line = h('p.lasting', {}, h('span', {}, text), buttons, button('Dismiss', () => line.remove()));
  return line;
}
