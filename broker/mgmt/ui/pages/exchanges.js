import { declare, get, path } from '../core/api.js';
import { checkArguments, exchangeArguments, exchangeArgumentsField, keepIdleField } from '../widgets/arguments.js';
import { formButton } from '../widgets/dialog.js';
import { nameField, vhostField } from '../widgets/fields.js';
import { badges, pageHead } from '../widgets/layout.js';
import { exchangeLink } from '../widgets/links.js';
import { list } from '../widgets/list.js';
import { rateColumn, vhostColumn } from '../widgets/table.js';

/** @type {(x: object) => HTMLElement} */
export const exchangeFeatures = x => badges({
  durable: x.durable, internal: x.internal, 'auto-delete': x.auto_delete, arguments: Object.keys(x.arguments).length, policy: x.policy,
});

const delayedType = 'x-delayed-message';

/** @type {() => Promise<string[]>} */
const routingTypes = async () => (await get('overview')).exchange_types.map(t => t.name).filter(name => name !== delayedType);

/**
 * @param {Record<string, any>} values
 * @returns {Promise<string>} What happened.
 */
async function addExchange({ vhost, name, delayed, ...given }) {
  const x = delayed ? { ...given, type: delayedType, arguments: { ...given.arguments, 'x-delayed-type': given.type } } : given;
  const note = checkArguments(x, exchangeArguments(x));
  const isNew = await declare(path`exchanges/${vhost}/${name}`, x);
  return isNew ? `Added exchange ${name} to ${vhost}.${note}` : `Exchange ${name} already existed in ${vhost}. Nothing was changed.`;
}

/** @returns {Node[]} */
export function exchangesPage() {
  return [
    pageHead('Exchanges', 'Where messages are routed.', formButton({
      title: 'Add exchange', verb: 'Add',
      fields: [
        nameField(), vhostField(),
        { name: 'type', label: 'Type', value: 'direct', required: true, options: routingTypes },
        exchangeArgumentsField,
        { name: 'durable', label: 'Durable', type: 'checkbox', value: true },
        { name: 'auto_delete', label: 'Auto-delete', type: 'checkbox' },
        { name: 'internal', label: 'Internal', type: 'checkbox' },
        { name: 'delayed', label: 'Delay messages by their x-delay header', type: 'checkbox' },
        keepIdleField,
      ],
      submit: addExchange,
    })),
    list({
      source: 'exchanges', search: true, byVHost: true, none: 'No exchanges.',
      columns: [
        { title: 'Name', field: 'name', kind: 'prose', cell: x => exchangeLink(x.vhost, x.name) }, vhostColumn, { title: 'Type', field: 'type' },
        { title: 'Features', cell: exchangeFeatures }, rateColumn('In', 'publish_in'), rateColumn('Out', 'publish_out'),
      ],
    }),
  ];
}
