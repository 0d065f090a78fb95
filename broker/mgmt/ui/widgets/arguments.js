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
  { name: 'dead-letter-exchange', label: 'Dead-letter exchange', emptyAs: 'amq.default', hint: 'name, or amq.default' },
  { name: 'dead-letter-routing-key', label: 'Dead-letter routing key' },
].map(field => ({ ...field, name: prefix + field.name }));

/** @type {Field[]} Only a policy has these. */
export const rewindFields = [
  { name: 'rewind-window', label: 'Rewind window (ms)', type: 'number' },
  { name: 'rewind-max-bytes', label: 'Most bytes kept for a rewind', type: 'number' },
];

/** @type {Field} It has one name as an argument and in a policy. */
export const alternateExchangeField = { name: 'alternate-exchange', label: 'Alternate exchange', emptyAs: 'amq.default' };

/** @type {Field} */
export const queueArgumentsField = {
  name: 'arguments', label: 'Arguments', type: 'table', noun: 'argument',
  common: [
    ...queueSettingFields('x-'),
    { name: 'x-max-priority', label: 'Highest priority (classic)', type: 'number' },
    { name: 'x-single-active-consumer', label: 'Single active consumer', type: 'checkbox' },
  ],
  names: ['x-consumer-timeout', 'x-dead-letter-strategy', 'x-queue-leader-locator', 'x-quorum-initial-group-size'],
};

/** The arguments that a queue acts on. */
export const queueArguments = ['x-queue-type', ...queueArgumentsField.common.map(field => field.name), ...queueArgumentsField.names];

/** The arguments that only one type of exchange acts on. */
const argumentsByType = { 'x-consistent-hash': ['hash-header', 'hash-property', 'x-shard-replicas'], 'x-delayed-message': ['x-delayed-type'] };

/** @type {Field} */
export const exchangeArgumentsField = {
  name: 'arguments', label: 'Arguments', type: 'table', noun: 'argument', common: [alternateExchangeField], names: ['hash-header', 'hash-property'],
};

/** @type {(x: {type: string}) => boolean} */
export const isDelayed = x => x.type === 'x-delayed-message';

/** @type {(x: {type: string, arguments: object}) => string} The type by which an exchange routes, after any delay. */
export const routingType = x => isDelayed(x) ? x.arguments['x-delayed-type'] : x.type;

/** @type {(x: {type: string, arguments: object}) => string[]} The arguments that an exchange acts on. */
export const exchangeArguments = x => [alternateExchangeField.name, ...[x.type, routingType(x)].flatMap(type => argumentsByType[type] ?? [])];

/** @type {(given: object, known: string[]) => string[]} The names of the arguments that are stored and have no effect. */
export const idleArguments = (given, known) => Object.keys(given).filter(name => !known.includes(name));

/** @type {Field} */
export const keepIdleField = { name: 'keep_idle', label: 'Keep arguments that have no effect', type: 'checkbox' };

/**
 * The broker stores any argument, so a misspelt one would pass for a setting. This refuses it, unless it is wanted.
 * @param {{arguments: object, keep_idle: boolean}} values
 * @param {string[]} known The names that have an effect.
 * @returns {string} What to add to the news of success.
 */
export function checkArguments(values, known) {
  const idle = idleArguments(values.arguments, known);
  if (idle.length === 0) return '';
  if (values.keep_idle) return ` Kept with no effect: ${idle.join(', ')}.`;
  const stem = name => name.trim().toLowerCase().replaceAll('_', '-').replace(/^x-/, '');
  const explain = name => {
    const meant = known.find(other => stem(other) === stem(name));
    return `${name} would have no effect${meant ? `: did you mean ${meant}?` : '.'}`;
  };
  throw new Error(`${idle.map(explain).join(' ')} Correct it, or tick “${keepIdleField.label}”.`);
}
