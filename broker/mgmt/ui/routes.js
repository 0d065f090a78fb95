import { definitionsPage } from './pages/admin/definitions.js';
import { federationPage } from './pages/admin/federation.js';
import { limitsPage } from './pages/admin/limits.js';
import { operatorPoliciesPage, policiesPage } from './pages/admin/policies.js';
import { shovelsPage } from './pages/admin/shovels.js';
import { userPage } from './pages/admin/user.js';
import { usersPage } from './pages/admin/users.js';
import { vhostsPage } from './pages/admin/vhosts.js';
import { auditPage } from './pages/audit.js';
import { channelPage, channelsPage } from './pages/channels.js';
import { clusterPage } from './pages/cluster.js';
import { connectionPage, connectionsPage } from './pages/connections.js';
import { consumersPage } from './pages/consumers.js';
import { exchangePage } from './pages/exchange.js';
import { exchangesPage } from './pages/exchanges.js';
import { overviewPage } from './pages/overview.js';
import { queuePage } from './pages/queue.js';
import { queuesPage } from './pages/queues.js';
import { shardedQueuePage, shardedQueuesPage } from './pages/shards.js';
import { storagePage } from './pages/storage/storage.js';

/**
 * @typedef {object} Route
 * @property {string} path The first segment after "#/".
 * @property {string} title
 * @property {string} group Its heading in the menu.
 * @property {string[]} needs It is hidden without one of these tags.
 * @property {() => Node[]} page
 * @property {(...names: string[]) => Node[]} [detail] The page for further segments.
 */

/** @type {Route[]} */
export const routes = [
  { group: 'Broker', path: 'overview', title: 'Overview', needs: ['management'], page: overviewPage },
  { group: 'Broker', path: 'cluster', title: 'Cluster', needs: ['management'], page: clusterPage },
  { group: 'Broker', path: 'audit', title: 'Audit', needs: ['management'], page: auditPage },
  { group: 'Broker', path: 'storage', title: 'Storage', needs: ['monitoring'], page: storagePage },
  { group: 'Broker', path: 'queues', title: 'Queues', needs: ['management'], page: queuesPage, detail: queuePage },
  { group: 'Broker', path: 'sharded-queues', title: 'Sharded queues', needs: ['management'], page: shardedQueuesPage, detail: shardedQueuePage },
  { group: 'Broker', path: 'exchanges', title: 'Exchanges', needs: ['management'], page: exchangesPage, detail: exchangePage },
  { group: 'Clients', path: 'connections', title: 'Connections', needs: ['management'], page: connectionsPage, detail: connectionPage },
  { group: 'Clients', path: 'channels', title: 'Channels', needs: ['management'], page: channelsPage, detail: channelPage },
  { group: 'Clients', path: 'consumers', title: 'Consumers', needs: ['management'], page: consumersPage },
  { group: 'Admin', path: 'users', title: 'Users', needs: ['administrator'], page: usersPage, detail: userPage },
  { group: 'Admin', path: 'vhosts', title: 'Virtual hosts', needs: ['administrator'], page: vhostsPage },
  { group: 'Admin', path: 'limits', title: 'Limits', needs: ['administrator'], page: limitsPage },
  { group: 'Admin', path: 'policies', title: 'Policies', needs: ['policymaker'], page: policiesPage },
  { group: 'Admin', path: 'operator-policies', title: 'Operator policies', needs: ['policymaker'], page: operatorPoliciesPage },
  { group: 'Admin', path: 'federation', title: 'Federation', needs: ['policymaker', 'monitoring'], page: federationPage },
  { group: 'Admin', path: 'shovels', title: 'Shovels', needs: ['policymaker', 'monitoring'], page: shovelsPage },
  { group: 'Admin', path: 'definitions', title: 'Definitions', needs: ['administrator'], page: definitionsPage },
];
