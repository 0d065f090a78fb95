import { h } from '../core/dom.js';
import { viewParam } from '../core/view.js';
import { control, labelled, valueOf } from './fields.js';
import { notice } from './layout.js';

/**
 * @typedef {object} Form
 * @property {import('./fields.js').Field[]} [fields]
 * @property {string} verb The text of its button.
 * @property {boolean} [danger]
 * @property {Promise<any>} [ready] The button works only once this has succeeded.
 * @property {(values: Record<string, any>) => Promise<any>} submit What it throws is shown in the form.
 */

/** @type {(field: import('./fields.js').Field) => import('./fields.js').Field} A choice of vhosts starts at the one in the address. */
const withChosenVHost = field => field.name === 'vhost' && field.options ? { ...field, value: viewParam('vhost') || field.value } : field;

/**
 * @param {Form} spec
 * @param {...HTMLElement} buttons Shown before the form's own.
 * @returns {HTMLFormElement}
 */
export function form({ fields = [], verb, danger, ready, submit }, ...buttons) {
  const problem = h('div.problem');
  const fail = error => problem.replaceChildren(notice(error.message));
  const controls = fields.map(field => control(withChosenVHost(field), fail));
  const onsubmit = async event => {
    event.preventDefault();
    if (element.ariaBusy || own.ariaDisabled) return; // disabling the button would drop its focus
    element.ariaBusy = 'true';
    problem.replaceChildren();
    try {
      await submit(Object.fromEntries(fields.map((field, i) => [field.name, valueOf(field, controls[i])])));
    } catch (error) {
      fail(error);
    }
    element.ariaBusy = null;
  };
  const own = h('button', { type: 'submit', class: danger ? 'primary danger' : 'primary', 'aria-disabled': ready && 'true' }, verb);
  ready?.then(() => own.removeAttribute('aria-disabled'), fail);
  const element = h('form', { onsubmit },
    fields.map((field, i) => labelled(field, controls[i])),
    problem,
    h('div.actions', {}, buttons, own));
  return element;
}
