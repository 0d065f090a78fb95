import { path } from '../core/api.js';
import { h } from '../core/dom.js';

/** @type {(name: string) => string} How paths name an exchange. */
export const exchangeName = name => name || 'amq.default';

/** @type {(queue: string) => string | undefined} The exchange whose delayed messages a queue holds, if any. */
export const delayingExchange = queue => /^amq\.delayed(?:-quorum)?\.(.*)/s.exec(queue)?.[1];

/** @type {(vhost: string, name: string) => HTMLElement} */
export const shardedQueueLink = (vhost, name) => h('a', { href: path`#/sharded-queues/${vhost}/${name}` }, name);

/** @type {(vhost: string, name: string) => HTMLElement} */
export const queueLink = (vhost, name) => h('a', { href: path`#/queues/${vhost}/${name}` }, name);

/** @type {(vhost: string, name: string) => HTMLElement} */
export const exchangeLink = (vhost, name) => h('a', { href: path`#/exchanges/${vhost}/${exchangeName(name)}` }, name || '(default)');

/** @type {(name: string) => HTMLElement} */
export const connectionLink = name => h('a', { href: path`#/connections/${name}` }, name);

/** @type {(name: string) => HTMLElement} */
export const channelLink = name => h('a', { href: path`#/channels/${name}` }, name);
