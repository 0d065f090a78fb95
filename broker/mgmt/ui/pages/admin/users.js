import { get, path } from '../../core/api.js';
import { h } from '../../core/dom.js';
import { save } from '../../core/edit.js';
import { user } from '../../core/user.js';
import { confirmLoss, formButton } from '../../widgets/dialog.js';
import { nameField } from '../../widgets/fields.js';
import { badge, pageHead, pairs, paragraphs } from '../../widgets/layout.js';
import { list } from '../../widgets/list.js';

const knownTags = ['management', 'policymaker', 'monitoring', 'administrator', 'impersonator'];

/** @type {(u: object) => HTMLElement} */
export const tagsOf = u => h('span.badges', {}, u.tags.length ? u.tags.map(tag => badge(knownTags.includes(tag) ? tag : `${tag} (no effect)`)) : 'none');

/** What follows when the last administrator goes. */
export const noAdministratorLeft = 'Nobody will be able to manage users here, until one is made with siltmq ctl on a node.';

/**
 * @param {string} name A user who is to stop being an administrator, if they are one.
 * @returns {Promise<import('../../core/dom.js').Child>} A warning if no other could log in.
 */
export async function lastAdministratorWarning(name) {
  const administrators = (await get('users')).filter(u => u.tags.includes('administrator'));
  const isLast = administrators.some(u => u.name === name) && !administrators.some(u => u.name !== name && u.password_hash);
  return isLast && [h('b', {}, `${name} is the last administrator.`), ' ', noAdministratorLeft];
}

/**
 * @param {{name: string, password: string, tags: string[]}} u
 * @param {object} [old]
 * @returns {Promise<import('../../core/dom.js').Child[]>} What the user may not expect of saving.
 */
async function surprises({ name, password, tags }, old) {
  const unknown = tags.filter(tag => !knownTags.includes(tag) && !old?.tags.includes(tag));
  const demoted = old?.tags.includes('administrator') && !tags.includes('administrator');
  return [
    unknown.length > 0 && [h('b', {}, `Unknown tags give no rights: ${unknown.join(', ')}.`), ` The broker knows ${knownTags.join(', ')}.`],
    demoted && await lastAdministratorWarning(name),
    demoted && name === user.name && 'You will lose the right to undo this.',
    old && password && name === user.name && 'A new password ends your login.',
  ].filter(Boolean);
}

/**
 * @param {object} [old] The user to change.
 * @returns {import('../../widgets/dialog.js').Dialog}
 */
export function userForm(old) {
  return {
    title: old ? 'Edit user' : 'Add user', verb: 'Save',
    fields: [
      nameField(old?.name),
      { name: 'password', label: 'Password', type: 'password', hint: old && 'unchanged' },
      { name: 'tags', label: 'Tags, separated by commas', value: old?.tags.join(', '), hint: 'management, policymaker, monitoring, administrator' },
    ],
    submit: async values => {
      const u = { ...values, tags: values.tags.split(',').map(tag => tag.trim()).filter(Boolean) };
      const warnings = await surprises(u, old);
      if (warnings.length && !await confirmLoss({ title: `Save user ${u.name}`, verb: 'Save anyway', text: paragraphs(...warnings) })) return false;
      await save(path`users/${u.name}`, u, old && { tags: old.tags });
      return old ? `Saved user ${u.name}.` : `Added user ${u.name}, with no permissions ${u.password ? 'yet' : 'and no password'}.`;
    },
  };
}

/** @returns {Node[]} */
export function usersPage() {
  return [pageHead('Users', 'Who may log in. Open a user to set permissions.', formButton(userForm())), list({
    source: 'users', search: true, none: 'No users.',
    columns: [
      { title: 'Name', field: 'name', cell: u => h('a', { href: path`#/users/${u.name}` }, u.name) },
      { title: 'Tags', cell: tagsOf },
      { title: 'Password', cell: u => u.password_hash ? 'set' : 'none' },
      { title: 'Limits', cell: u => pairs(u.limits) },
    ],
  })];
}
