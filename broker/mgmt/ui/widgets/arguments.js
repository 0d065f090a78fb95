/** @typedef {import('./fields.js').Field} Field */

/**
 * The common settings of a queue that both an argument and a policy can make.
 * @param {'x-' | ''} prefix Arguments have one, and the keys of a policy none.
 * @returns {Field[]}
 */
export const queueSettingFields = prefix => [
  { name: 'message-ttl', label: 'Message TTL (ms)', type: 'number' },
  { name: 'expires', label: 'Expires if unused (ms)', type: 'number' },
  { name: 'max-length', label: 'Most messages', type: 'number' },
  { name: 'max-length-bytes', label: 'Most bytes', type: 'number' },
  {
    name: 'overflow', label: 'When full',
    options: { '': 'Default', 'drop-head': 'Drop the oldest', 'reject-publish': 'Refuse new ones', 'reject-publish-dlx': 'Refuse and dead-letter' },
  },
  { name: 'delivery-limit', label: 'Delivery limit (quorum)', type: 'number' },
  { name: 'dead-letter-exchange', label: 'Dead-letter exchange' },
  { name: 'dead-letter-routing-key', label: 'Dead-letter routing key' },
].map(field => ({ ...field, name: prefix + field.name }));

/** @type {Field} It has one name as an argument and in a policy. */
export const alternateExchangeField = { name: 'alternate-exchange', label: 'Alternate exchange' };
