import { h } from '../core/dom.js';

const typeNames = { string: 'Text', number: 'Number', boolean: 'Boolean', json: 'JSON' };

/** Counts the lists of suggestions, which need ids. */
let lists = 0;

/** @type {(value: any) => keyof typeNames} An input would drop a text's line breaks, which JSON keeps. */
const typeOf = value => typeof value in typeNames && !/[\r\n]/.test(value) ? typeof value : 'json';

/**
 * @param {string} name
 * @param {keyof typeNames} type
 * @param {string} text
 * @returns {any}
 */
function parse(name, type, text) {
  if (type === 'string') return text;
  let value;
  try {
    value = JSON.parse(text);
  } catch {
    // The check below names the row.
  }
  const wanted = { number: 'a number', boolean: 'true or false', json: 'valid JSON' }[type];
  if (value === undefined || type !== 'json' && typeof value !== type) throw new Error(`The value of ${name} is not ${wanted}.`);
  if (type === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER) throw new Error(`The value of ${name} is too large for a browser to send exactly.`);
  return value;
}

/**
 * Rows of a name, a type and a value, which the user can add and remove.
 * @param {[name: string, value: any][]} entries Those to begin with.
 * @param {{noun?: string, names?: string[], untyped?: boolean}} spec As in a Field.
 * @returns {{element: HTMLElement, read: () => [name: string, value: any][]}} read leaves out empty rows, and throws for a bad one.
 */
export function rowEditor(entries, { noun = 'entry', names = [], untyped }) {
  const suggestions = h('datalist', { id: `names-${++lists}` }, names.map(name => h('option', { value: name })));
  const row = ([name, value]) => {
    const type = typeOf(value), plain = { spellcheck: 'false', autocomplete: 'off' };
    const remove = () => {
      line.remove();
      add.focus();
    };
    const line = h('div.row', {},
      h('input', { ...plain, 'aria-label': `Name of the ${noun}`, placeholder: 'name', list: suggestions.id, value: name }),
      h('select', { 'aria-label': `Type of the ${noun}`, hidden: untyped },
        Object.entries(typeNames).map(([key, text]) => h('option', { value: key, selected: key === type }, text))),
      h('input', { ...plain, 'aria-label': `Value of the ${noun}`, placeholder: 'value', value: type === 'string' ? value : JSON.stringify(value) }),
      h('button', { type: 'button', 'aria-label': `Remove the ${noun}`, onclick: remove }, '×'));
    return line;
  };
  const append = () => {
    const line = row(['', '']);
    add.before(line);
    line.firstChild.focus();
  };
  const add = h('button', { type: 'button', onclick: append }, `Add ${noun}`);
  const element = h('div.rows', {}, suggestions, entries.map(row), add);
  const read = () => [...element.querySelectorAll('.row')].flatMap(line => {
    const [name, type, text] = [...line.children].map(input => input.value);
    if (name === '' && text === '') return [];
    if (name === '') throw new Error(`The ${noun} with the value ${text} has no name.`);
    return [[name, parse(name, type, text)]];
  });
  return { element, read };
}
