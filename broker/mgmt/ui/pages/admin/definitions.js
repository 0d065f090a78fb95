import { path, send } from '../../core/api.js';
import { h } from '../../core/dom.js';
import { count, plural } from '../../core/format.js';
import { keepPastLogin } from '../../core/user.js';
import { viewParam } from '../../core/view.js';
import { confirmLoss } from '../../widgets/dialog.js';
import { form } from '../../widgets/form.js';
import { bullets, card, columns, pageHead, paragraphs } from '../../widgets/layout.js';
import { pageVHostChoice } from '../../widgets/list.js';
import { table, vhostColumn } from '../../widgets/table.js';
import { lossesOf } from './policyeffect.js';
import { noAdministratorLeft } from './users.js';

const mostNamed = 12;

const skippedTable = {
  none: 'Nothing was skipped.',
  columns: [{ title: 'Kind', field: 'kind' }, vhostColumn, { title: 'Name', field: 'name' }, { title: 'Why it was skipped', field: 'reason' }],
};

/**
 * @param {object} preview The broker's account of what an import would do.
 * @returns {Promise<boolean>} Whether to go on. It asks only if something would be replaced or lost.
 */
async function confirmImport({ replaced, policies, ends_login: endsLogin, administrators, ...counts }) {
  const losses = lossesOf(policies);
  if (replaced.length + losses.length === 0) return true;
  const named = replaced.slice(0, mostNamed).map(({ kind, name, vhost }) => `${kind} ${name}${vhost && ` in ${vhost}`}`);
  return confirmLoss({
    title: 'Import definitions', verb: 'Import anyway',
    text: [
      paragraphs([`The file adds ${plural(counts.new, 'definition')}, and `, h('b', {}, `replaces ${count(replaced.length)}`), replaced.length ? ':' : '.']),
      bullets(...named, replaced.length > mostNamed && `and ${count(replaced.length - mostNamed)} more`),
      paragraphs(...losses,
        administrators === 0 && [h('b', {}, 'It leaves no administrator.'), ' ', noAdministratorLeft],
        endsLogin && h('b', {}, 'It changes your own password or rights, so you will have to log in again.')),
    ],
  });
}

/** @returns {Node[]} */
export function definitionsPage() {
  const vhost = viewParam('vhost'), scope = vhost && path`/${vhost}`;
  const outcome = h('div', { 'aria-live': 'polite' });
  const submit = async ({ file }) => {
    outcome.replaceChildren();
    const preview = await send('POST', `import-preview${scope}`, file);
    if (!await confirmImport(preview)) return;
    if (preview.ends_login) keepPastLogin(outcome);
    const { imported, skipped } = await send('POST', `definitions${scope}`, file);
    outcome.append(card(`Imported ${count(imported)}, skipped ${count(skipped.length)}`, table(skippedTable, skipped)));
  };
  return [
    pageHead('Definitions', 'Users, virtual hosts, policies and topology in RabbitMQ’s JSON form.', pageVHostChoice()),
    columns(
      card(vhost ? `Export ${vhost}` : 'Export', [
        h('p.muted', {}, `The file holds ${vhost ? '' : 'password hashes and '}the passwords of links, so keep it safe. It holds no messages.`),
        // A link, since parsing the answer here would round 64-bit numbers.
        h('div.actions', {}, h('a.button', { href: `api/definitions${scope}`, download: 'definitions.json' }, 'Download definitions')),
      ]),
      card(vhost ? `Import into ${vhost}` : 'Import', [
        h('p.muted', {}, 'The file is merged with what is here. A malformed file changes nothing. ',
          vhost ? 'All its items go into this virtual host, whichever they name.' : 'For the export of one virtual host, first choose above where it goes.'),
        form({ verb: 'Import', fields: [{ name: 'file', label: 'Definitions file', type: 'file', required: true }], submit }),
      ])),
    outcome,
  ];
}
