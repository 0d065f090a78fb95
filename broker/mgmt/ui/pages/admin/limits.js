import { get, path, putIf } from '../../core/api.js';
import { count } from '../../core/format.js';
import { live } from '../../core/live.js';
import { ask, deleteButton } from '../../widgets/dialog.js';
import { namesAt } from '../../widgets/fields.js';
import { button, card, pageHead } from '../../widgets/layout.js';
import { buttonColumn, numberColumn, table } from '../../widgets/table.js';

/**
 * @param {'vhost' | 'user'} kind
 * @param {string} label
 * @param {string[]} limits
 * @returns {HTMLElement}
 */
function limitCard(kind, label, limits) {
  const target = l => path`${kind}-limits/${l[kind]}/${l.limit}`;
  const load = async () => (await get(`${kind}-limits`))
    .flatMap(item => Object.entries(item.value).map(([limit, value]) => ({ [kind]: item[kind], limit, value })));
  const title = `Set ${label.toLowerCase()} limit`;
  const edit = old => ask({
    title, verb: 'Save',
    fields: [
      { name: kind, label, required: true, ...old ? { value: old[kind], fixed: true } : { options: () => namesAt(`${kind}s`) } },
      { name: 'limit', label: 'Limit', ...old ? { value: old.limit, fixed: true } : { options: limits } },
      { name: 'value', label: 'Value', type: 'number', required: true, value: old?.value },
    ],
    submit: l => putIf(old ? 'If-Match' : 'If-None-Match', target(l), { value: l.value }),
  });
  const spec = {
    none: 'No limits.', key: l => [l[kind], l.limit],
    columns: [
      { title: label, field: kind }, { title: 'Limit', field: 'limit' }, numberColumn('Value', 'value'),
      buttonColumn(l => [
        button('Edit', () => edit(l)),
        deleteButton('Clear', `${l.limit} of ${l[kind]}`, target(l), { text: `The limit of ${count(l.value)} will no longer apply.` }),
      ]),
    ],
  };
  return card(`${label} limits`, live(load, rows => table(spec, rows)), button(title, () => edit()));
}

/** @returns {Node[]} */
export function limitsPage() {
  return [
    pageHead('Limits', 'How much a virtual host or a user may open.'),
    limitCard('vhost', 'Virtual host', ['max-connections', 'max-queues']),
    limitCard('user', 'User', ['max-connections', 'max-channels']),
  ];
}
