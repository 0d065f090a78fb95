import { get, path, send } from '../../core/api.js';
import { h } from '../../core/dom.js';
import { save } from '../../core/edit.js';
import { plural } from '../../core/format.js';
import { readURIs, showURIs } from '../../core/uris.js';
import { can } from '../../core/user.js';
import { viewParam } from '../../core/view.js';
import { ask, confirmLoss, deleteButton, formButton } from '../../widgets/dialog.js';
import { nameField, vhostField } from '../../widgets/fields.js';
import { button, card, pageHead, pairs, paragraphs } from '../../widgets/layout.js';
import { list, pageVHostChoice } from '../../widgets/list.js';
import { buttonColumn, vhostColumn } from '../../widgets/table.js';
import { countColumns, linkState, unmoved } from './linkcolumns.js';
import { ackModes } from './shovelform.js';

const upstreams = 'parameters/federation-upstream';

/** @type {(upstream: {vhost: string, name: string}) => string} */
const target = ({ vhost, name }) => upstreams + path`/${vhost}/${name}`;

/** @type {(uri: string) => string} Its options may hold a password too. */
const withoutSecrets = uri => uri.replace(/\/\/.*@/s, '//').replace(/\?.*/s, '');

const settingFields = [
  { name: 'exchange', label: 'Upstream exchange', hint: 'the local name' },
  { name: 'queue', label: 'Upstream queue', hint: 'the local name' },
  { name: 'expires', label: 'Buffer expires (ms)', type: 'number', hint: 'never' },
  { name: 'message-ttl', label: 'Message TTL (ms)', type: 'number', hint: 'none' },
  { name: 'max-hops', label: 'Max hops', type: 'number', hint: '1' },
  { name: 'prefetch-count', label: 'Prefetch count', type: 'number', hint: '1000' },
  { name: 'reconnect-delay', label: 'Reconnect delay (s)', type: 'number', hint: '5' },
  { name: 'ack-mode', label: 'Acknowledge', options: { '': 'Default: on-confirm', ...ackModes } },
  { name: 'trust-user-id', label: 'Trust user_id', type: 'checkbox' },
];

/**
 * @param {{vhost: string, name: string, value: object}} upstream
 * @returns {Promise<{stop: string, buffers: import('../../core/dom.js').Child}>} What is lost when its links end. Only exchanges have buffers.
 */
async function lossOfLinks({ vhost, name, value }) {
  const source = path`federation-links/${vhost}`;
  // Only a page names the silent nodes.
  const [all, { silent }] = await Promise.all([get(source), get(source, { page: 1, page_size: 1 })]);
  const unseen = silent ? ` No answer from ${silent.join(', ')}, where more may run, with messages in their buffers.` : '';
  const links = all.filter(link => link.upstream === name);
  const buffered = value['resource-cleanup-mode'] === 'never' ? [] : links.filter(link => link.type === 'exchange');
  return {
    stop: `This stops ${plural(links.length, 'link')}.${unseen}`,
    buffers: buffered.length > 0 && h('b', {}, `It deletes ${plural(buffered.length, 'buffer')} at the upstream broker, with ${unmoved(buffered)}.`),
  };
}

/**
 * @param {{vhost: string, name: string, value: object}} [old] The parameter to change.
 * @returns {import('../../widgets/dialog.js').Dialog}
 */
function upstreamForm(old) {
  const { uri, ...settings } = old?.value ?? {};
  const submit = async v => {
    const value = { ...v.settings, uri: readURIs(v.uri, uri) };
    // A link to another exchange is another link.
    const buffers = old && (value.exchange || '') !== (settings.exchange || '') && (await lossOfLinks(old)).buffers;
    if (buffers && !await confirmLoss({ title: 'Change the upstream exchange', verb: 'Save anyway', text: buffers })) return false;
    await save(target(v), { value }, old && { value: old.value });
    return `Saved upstream ${v.name}.`;
  };
  return {
    title: old ? `Edit upstream ${old.name}` : 'Add an upstream', verb: old ? 'Save' : 'Add', submit,
    text: old && 'Saving restarts its links, with your permissions. A password that is left as *** stays as it is.',
    fields: [
      nameField(old?.name), vhostField(old?.vhost),
      { name: 'uri', label: 'URIs, separated by spaces', required: true, value: showURIs(uri), hint: 'amqp://user:password@host/vhost' },
      { name: 'settings', label: 'Settings', type: 'table', noun: 'setting', value: settings, common: settingFields },
    ],
  };
}

/** @type {(link: object) => HTMLElement} */
const restartButton = link => button('Restart', () => ask({
  title: `Restart the link of ${link.type} ${link[link.type]}`, verb: 'Restart', text: 'It drops its connections and makes new ones.',
  submit: () => send('DELETE', path`federation-links/vhost/${link.vhost}/${link.id}/${link.node}/restart`).then(() => 'The link is connecting again.'),
}));

const linkTable = {
  key: link => [link.id], none: 'No policy federates an exchange or a queue.',
  columns: [
    { title: 'Upstream', field: 'upstream', kind: 'prose' }, vhostColumn,
    { title: 'Feeds', kind: 'prose', cell: link => [h('span.muted', {}, `${link.type} `), link[link.type]] },
    { title: 'Status', field: 'status', kind: 'prose', cell: link => [linkState(link.status), h('small', {}, link.error ?? link.warning)] },
    ...countColumns('Forwarded'), buttonColumn(link => can('policymaker') && restartButton(link)),
  ],
};

const upstreamTable = {
  none: 'No upstreams.',
  columns: [
    { title: 'Name', field: 'name', kind: 'prose' }, vhostColumn,
    { title: 'URI', kind: 'prose', cell: ({ value }) => h('code', {}, [value.uri].flat().map(withoutSecrets).join(' ')) },
    { title: 'Settings', cell: ({ value: { uri, ...settings } }) => pairs(settings) },
    buttonColumn(upstream => [
      button('Edit', () => ask(upstreamForm(upstream))),
      deleteButton('Delete', `upstream ${upstream.name}`, target(upstream),
        { text: () => lossOfLinks(upstream).then(({ stop, buffers }) => paragraphs(stop, buffers)) }),
    ]),
  ],
};

/** @returns {Node[]} */
export function federationPage() {
  const vhost = viewParam('vhost');
  return [
    pageHead('Federation', 'A policy with federation-upstream or federation-upstream-set links its exchanges and queues to upstreams.',
      pageVHostChoice(), can('policymaker') && formButton(upstreamForm())),
    card('Links', list({ ...linkTable, source: 'federation-links', vhost })),
    can('policymaker') && card('Upstreams', list({ ...upstreamTable, source: upstreams, vhost })),
  ];
}
