import { find, path } from '../../core/api.js';
import { save } from '../../core/edit.js';
import { readURIs, showURIs } from '../../core/uris.js';
import { nameField, vhostField } from '../../widgets/fields.js';

/** @typedef {'src' | 'dest'} Side The start of the keys of one end. */

const labels = { src: 'Source', dest: 'Destination' };
const sides = Object.keys(labels);

export const ackModes = { 'on-confirm': 'on-confirm', 'on-publish': 'on-publish (may lose messages)', 'no-ack': 'no-ack (may lose messages)' };

/** @type {(shovel: {vhost: string, name: string}) => string} */
export const shovelParameter = ({ vhost, name }) => path`parameters/shovel/${vhost}/${name}`;

/** @type {(vhost: string) => string} */
const localURI = vhost => path`amqp:///${vhost}`;

/**
 * @param {Side} side
 * @param {{vhost: string, value: object}} [old]
 * @returns {import('../../widgets/fields.js').Field[]}
 */
function endFields(side, old) {
  const label = labels[side], at = key => old?.value[`${side}-${key}`];
  const kind = at('queue') === undefined && (at('exchange') ?? at('exchange-key')) !== undefined ? 'exchange' : 'queue';
  const uris = old && at('uri') !== localURI(old.vhost) ? showURIs(at('uri')) : '';
  return [
    { name: `${side}-uri`, label: `${label} URI`, value: uris, hint: 'Empty for this virtual host; several, for failover' },
    { name: `${side}-kind`, label: `${label} type`, value: kind, options: ['queue', 'exchange'] },
    { name: `${side}-name`, label: `${label} name`, value: at(kind), required: side === 'src' },
    { name: `${side}-key`, label: `${label} routing key`, value: at('exchange-key'), hint: 'For an exchange' },
  ];
}

/** @type {(side: Side, old?: {value: object}) => import('../../widgets/fields.js').Field} */
const createField = (side, old) => ({
  name: `${side}-create`, label: `Create the ${labels[side].toLowerCase()} queue if it is missing`, type: 'checkbox',
  value: old && !old.value[`${side}-predeclared`],
});

/**
 * The keys of one end. What is left empty keeps the message's own.
 * @param {Side} side
 * @param {Record<string, any>} values
 * @param {{value: object}} [old]
 * @returns {Promise<[key: string, value: any][]>}
 */
async function endKeys(side, values, old) {
  const [uris, kind, name, key, create] = ['uri', 'kind', 'name', 'key', 'create'].map(field => values[`${side}-${field}`]);
  const isHere = !uris.trim(), mustExist = kind === 'queue' && name && !create;
  if (kind === 'queue' && key) throw new Error(`${labels[side]} routing key: a queue takes none.`);
  if (isHere && mustExist && !await find(path`queues/${values.vhost}/${name}`)) {
    throw new Error(`${labels[side]}: there is no queue ${name} in virtual host ${values.vhost}.`);
  }
  const keys = { uri: isHere ? localURI(values.vhost) : readURIs(uris, old?.value[`${side}-uri`]), [kind]: name, 'exchange-key': key, predeclared: Boolean(mustExist) };
  return Object.entries(keys).filter(([, value]) => value).map(([part, value]) => [`${side}-${part}`, value]);
}

/**
 * @param {object} value A shovel's definition.
 * @returns {object} Its keys that have no field. An empty name is one, since an empty field means that there is no name.
 */
function otherKeys(value) {
  const hasField = /^((src|dest)-(uri|queue|exchange|exchange-key|predeclared)|ack-mode|(src-)?delete-after)$/;
  return Object.fromEntries(Object.entries(value).filter(([key, v]) => !hasField.test(key) || v === ''));
}

/**
 * @param {{vhost: string, name: string, value: object}} [old] The parameter to change.
 * @returns {import('../../widgets/dialog.js').Dialog}
 */
export function shovelForm(old) {
  const value = old?.value ?? {}, end = value['src-delete-after'] ?? value['delete-after'] ?? 'never';
  const ends = { [end]: `After ${end} messages`, never: 'Never', 'queue-length': 'Once the present messages have moved' };
  const submit = async v => {
    const chosenEnd = v['src-delete-after'] === String(end) ? end : v['src-delete-after'];
    const keys = Object.fromEntries([...await endKeys('src', v, old), ...await endKeys('dest', v, old)]);
    await save(shovelParameter(v), { value: { ...v.more, ...keys, 'ack-mode': v['ack-mode'], 'src-delete-after': chosenEnd } }, old && { value });
    return `Saved shovel ${v.name}. ${chosenEnd === 'never' ? 'Its state shows whether it connects.' : 'It deletes itself once it has finished.'}`;
  };
  return {
    title: old ? `Edit shovel ${old.name}` : 'Add a shovel', verb: old ? 'Save' : 'Add', layout: 'four-columns', submit,
    fields: [
      nameField(old?.name), vhostField(old?.vhost),
      { name: 'ack-mode', label: 'Acknowledge', options: ackModes, value: value['ack-mode']?.replace('_', '-') },
      { name: 'src-delete-after', label: 'Delete the shovel', options: ends, value: String(end) },
      ...sides.flatMap(side => endFields(side, old)),
      ...sides.map(side => createField(side, old)),
      {
        name: 'more', label: 'More', type: 'table', noun: 'key', value: otherKeys(value),
        common: [
          { name: 'src-prefetch-count', label: 'Prefetch count', type: 'number', hint: '1000' },
          { name: 'reconnect-delay', label: 'Reconnect delay (s)', type: 'number', hint: '5' },
          { name: 'dest-add-forward-headers', label: 'Add forward headers', type: 'checkbox' },
        ],
      },
    ],
  };
}
