import { get, path, send } from '../../core/api.js';
import { h } from '../../core/dom.js';
import { save } from '../../core/edit.js';
import { can } from '../../core/user.js';
import { alternateExchangeField, queueSettingFields, rewindFields } from '../../widgets/arguments.js';
import { ask, confirmLoss, deleteButton, formButton } from '../../widgets/dialog.js';
import { nameField, vhostField } from '../../widgets/fields.js';
import { button, pageHead, pairs, paragraphs } from '../../widgets/layout.js';
import { list } from '../../widgets/list.js';
import { buttonColumn, numberColumn, vhostColumn } from '../../widgets/table.js';
import { lossesOf, reachOf } from './policyeffect.js';

const queueKinds = ['queues', 'classic_queues', 'quorum_queues', 'streams'];

/**
 * @typedef {object} Kind Policies, or operator policies.
 * @property {string} title
 * @property {string} about
 * @property {string} noun
 * @property {string} source
 * @property {string[]} applyTo
 * @property {import('../../widgets/fields.js').Field[]} keys The common keys of a definition.
 * @property {boolean} editable
 */

/** @type {(kind: Kind, policy: {vhost: string, name: string}) => string} */
const target = (kind, { vhost, name }) => kind.source + path`/${vhost}/${name}`;

/** @type {(effect: import('./policyeffect.js').PolicyEffect) => Node[]} */
const describe = effect => paragraphs(`This changes the settings of ${reachOf(effect)}.`, ...lossesOf(effect));

/**
 * @param {Kind} kind
 * @param {object} [old] The policy to change.
 * @returns {import('../../widgets/dialog.js').Dialog}
 */
function policyForm(kind, old) {
  const submit = async p => {
    if (p.pattern === '') throw new Error('An empty pattern would match every name. If you mean that, write .*');
    const effect = await send('POST', `${target(kind, p)}/preview`, p);
    if (lossesOf(effect).length && !await confirmLoss({ title: `Apply ${kind.noun} ${p.name}`, verb: 'Apply', text: describe(effect) })) return false;
    await save(target(kind, p), p, old);
    return `Saved ${kind.noun} ${p.name}. It changed ${reachOf(effect)}.`;
  };
  return {
    title: `${old ? 'Edit' : 'Add'} ${kind.noun}`, verb: 'Save', layout: 'three-columns', submit,
    fields: [
      nameField(old?.name), vhostField(old?.vhost),
      { name: 'priority', label: 'Priority', type: 'number', value: old?.priority ?? 0 },
      { name: 'pattern', label: 'Pattern', value: old?.pattern, hint: '^orders\\.' },
      { name: 'apply-to', label: 'Apply to', options: [...new Set([...kind.applyTo, old?.['apply-to'] ?? 'queues'])], value: old?.['apply-to'] },
      { name: 'definition', label: 'Definition', type: 'table', noun: 'key', common: kind.keys, value: old?.definition },
    ],
  };
}

/**
 * @param {Kind} kind
 * @returns {Node[]}
 */
function page(kind) {
  const { title, about, noun, source, editable } = kind;
  const actions = p => editable && [
    button('Edit', () => ask(policyForm(kind, p))),
    deleteButton('Delete', `${noun} ${p.name}`, target(kind, p), { text: () => get(`${target(kind, p)}/deletion-preview`).then(describe) }),
  ];
  return [pageHead(title, about, editable && formButton(policyForm(kind))), list({
    source, search: true, byVHost: true, none: `No ${title.toLowerCase()}.`,
    columns: [
      { title: 'Name', field: 'name', kind: 'prose' }, vhostColumn,
      { title: 'Pattern', kind: 'prose', cell: p => p.pattern ? h('code', {}, p.pattern) : 'empty: every name' },
      { title: 'Apply to', field: 'apply-to' }, { title: 'Definition', kind: 'prose', cell: p => pairs(p.definition) }, numberColumn('Priority', 'priority'),
      buttonColumn(actions),
    ],
  })];
}

/** @type {() => Node[]} */
export const policiesPage = () => page({
  title: 'Policies', about: 'Settings for queues and exchanges by name. The matching policy with the highest priority applies.',
  noun: 'policy', source: 'policies', applyTo: ['all', 'exchanges', ...queueKinds], editable: true,
  keys: [
    ...queueSettingFields(''), ...rewindFields, alternateExchangeField,
    { name: 'consumer-timeout', label: 'Consumer timeout (ms)', type: 'number' },
    { name: 'federation-upstream', label: 'Federation upstream' },
    { name: 'federation-upstream-set', label: 'Federation upstream set', hint: 'such as all' },
  ],
});

/** @type {() => Node[]} */
export const operatorPoliciesPage = () => page({
  title: 'Operator policies', about: 'Bounds on queues that policies and arguments cannot exceed.',
  noun: 'operator policy', source: 'operator-policies', applyTo: queueKinds, editable: can('administrator'),
  keys: [...queueSettingFields('').filter(field => !field.name.startsWith('dead-letter')), ...rewindFields],
});
