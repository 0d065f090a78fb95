import { get } from '../core/api.js';
import { h } from '../core/dom.js';
import { rowEditor } from './rows.js';

/**
 * @typedef {object} Field
 * @property {string} name Its key in the form's values.
 * @property {string} label
 * @property {'text' | 'password' | 'number' | 'checkbox' | 'lines' | 'json' | 'file' | 'table'} [type]
 *   A table is an object, such as arguments or headers: real fields for its common keys, and typed rows for the rest.
 * @property {string[] | Record<string, string> | (() => Promise<string[]>)} [options] Makes it a select.
 * @property {any} [value]
 * @property {boolean} [required]
 * @property {boolean} [fixed] Shown, but not to be changed.
 * @property {string} [hint] A placeholder.
 * @property {string} [emptyAs] What is typed in a table's real field for an empty text.
 * @property {Field[]} [common] A table's real fields, each named by its key. One that is left empty is left out.
 * @property {string} [noun] What a table calls one of its rows, such as "header".
 * @property {string[]} [names] The names that a table suggests for its rows.
 * @property {boolean} [untyped] A table's rows are all text.
 */

/** @type {(value?: string) => Field} A given vhost cannot be changed. */
export const vhostField = value => value ? { name: 'vhost', label: 'Virtual host', value, fixed: true }
  : { name: 'vhost', label: 'Virtual host', required: true, options: () => namesAt('vhosts') };

/** @type {(value?: string) => Field} A given name cannot be changed. */
export const nameField = value => ({ name: 'name', label: 'Name', required: true, value, fixed: value !== undefined });

/** @type {(list: string) => Promise<string[]>} */
export const namesAt = async list => (await get(list, { columns: 'name' })).map(item => item.name);

/**
 * @param {Field} field
 * @param {(error: Error) => void} fail Told when the options cannot be loaded.
 * @returns {HTMLElement}
 */
export function control(field, fail) {
  const { name, type = 'text', options, value, required, fixed, hint } = field;
  if (type === 'table') return tableControl(field, fail);
  const shared = { name, required, readonly: fixed, placeholder: hint, spellcheck: 'false' };
  if (options) {
    const select = h('select', shared);
    const fill = all => select.append(...(Array.isArray(all) ? all.map(o => [o, o]) : Object.entries(all))
      .map(([key, text]) => h('option', { value: key, selected: key === value }, text)));
    if (typeof options === 'function') options().then(fill, fail);
    else fill(options);
    return select;
  }
  if (type === 'json') return h('textarea', { ...shared, rows: 3 }, value && JSON.stringify(value, null, 2));
  if (type === 'lines') return h('textarea', { ...shared, rows: 4 }, value);
  if (type === 'checkbox') return h('input', { name, type, checked: Boolean(value) });
  return h('input', { ...shared, type, value, autocomplete: type === 'password' ? 'new-password' : 'off' });
}

/**
 * Puts a field's label on its control.
 * @param {Field} field
 * @param {HTMLElement} input
 * @returns {HTMLElement}
 */
export function labelled({ type, label }, input) {
  if (type === 'table') return h('fieldset', {}, h('legend', {}, label), input);
  return h('label', { class: type === 'checkbox' && 'checkbox' }, h('span', {}, label), input);
}

/**
 * Says whether a common field can show a value and give it back unchanged. Any other value gets a row.
 * @param {Field} field
 * @param {any} value
 * @returns {boolean}
 */
function canShow({ type, options }, value) {
  if (type === 'checkbox') return value === true;
  if (type === 'number') return Number.isInteger(value);
  if (typeof value !== 'string' || value === '') return false;
  return !options || (Array.isArray(options) ? options : Object.keys(options)).includes(value);
}

/**
 * @param {Field} field
 * @param {(error: Error) => void} fail
 * @returns {HTMLElement & {read: () => object}}
 */
function tableControl({ name, label, value = {}, common = [], ...rowSpec }, fail) {
  const typed = field => value[field.name] === '' ? field.emptyAs : value[field.name];
  const shown = common.filter(field => canShow(field, typed(field))).map(field => field.name);
  const inputs = common.map(field => control({ ...field, value: shown.includes(field.name) ? typed(field) : undefined }, fail));
  const rows = rowEditor(Object.entries(value).filter(([key]) => !shown.includes(key)), rowSpec);
  const read = () => {
    const filled = common.flatMap((field, i) => {
      const given = valueOf(field, inputs[i]);
      return [undefined, '', false].includes(given) ? [] : [[field.name, given === field.emptyAs ? '' : given]];
    });
    const entries = [...filled, ...rows.read()];
    const twice = entries.find(([key], i) => entries.findIndex(([other]) => other === key) !== i);
    if (twice) throw new Error(`${label}: ${twice[0]} is given twice.`);
    return Object.fromEntries(entries);
  };
  const element = h('div.table-field', { 'data-name': name },
    common.length > 0 && h('div.common', {}, common.map((field, i) => labelled(field, inputs[i]))), rows.element);
  return Object.assign(element, { read });
}

/**
 * @param {Field} field
 * @param {HTMLInputElement} input
 * @returns {any}
 */
export function valueOf({ type, label, fixed, value }, input) {
  if (fixed) return value; // an input would drop a name's line breaks
  if (type === 'table') return input.read();
  if (type === 'checkbox') return input.checked;
  if (type === 'file') return input.files[0];
  if (type === 'number') return input.value === '' ? undefined : input.valueAsNumber;
  if (type !== 'json') return input.value;
  try {
    return JSON.parse(input.value.trim() || '{}');
  } catch (error) {
    throw new Error(`${label} is not valid JSON: ${error.message}`);
  }
}
