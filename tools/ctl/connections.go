package ctl

import "time"

// A name stands in for RabbitMQ's pid, so that scripts can pass a pid column to close_connection.
var connectionCommands = []command{
	{
		usage: "list_connections [<column>...]", about: "List connections", banner: "Listing connections ...",
		list: &listing{
			path: "connections", columns: "user peer_host peer_port state",
			more: "pid=name name user_provided_name vhost host port node protocol auth_mechanism ssl ssl_protocol ssl_cipher peer_cert_subject " +
				"peer_cert_issuer channels channel_max frame_max timeout connected_at client_properties recv_oct send_oct",
		},
	},
	{
		usage: "list_channels [<column>...]", about: "List channels", banner: "Listing channels ...",
		list: &listing{
			path: "channels", columns: "pid=name user consumer_count messages_unacknowledged",
			more: "name connection=connection_details.name number vhost state transactional confirm messages_unconfirmed " +
				"prefetch_count global_prefetch_count",
		},
	},
	{
		usage: "list_consumers [<column>...]", about: "List consumers", banner: "Listing consumers in vhost {vhost} ...",
		list: &listing{
			path:    "consumers/{vhost}",
			columns: "queue_name=queue.name channel_pid=channel_details.name consumer_tag ack_required prefetch_count active arguments",
			more:    "activity_status exclusive",
		},
	},
	{
		usage: "close_connection <connection> [<explanation>]", about: "Close the connection of this name",
		banner: "Closing connection {connection}, reason: {explanation}...",
		run:    deleting(connectionPath, exitData, "Connection '{connection}' does not exist"),
	},
	{
		usage: "close_all_connections [<explanation>] [--global] [--limit=NUMBER] [--per-connection-delay=MILLISECONDS]",
		about: "Close the connections of a virtual host, or of all", run: closeAllConnections,
	},
	{
		usage: "close_all_user_connections <user> [<explanation>]", about: "Close a user's connections",
		banner: "Closing connections of user {user}, reason: {explanation}...", run: ofUser(clearing("connections/username/{user}")),
	},
}

const connectionPath = "connections/{connection}"

func closeAllConnections(c *call) error {
	limit, err := c.integer("limit")
	if err != nil {
		return err
	}
	delay, err := c.integer("per-connection-delay")
	if err != nil {
		return err
	}
	if limit < 0 || delay < 0 {
		return fail(exitUsage, "--limit and --per-connection-delay cannot be negative")
	}
	path := "vhosts/{vhost}/connections"
	which := "in vhost {vhost}"
	if c.has("global") {
		path = "connections"
		which = "across all vhosts"
	}
	c.inform(c.expand("Closing all connections " + which + ", reason: {explanation}..."))
	var connections []struct{ Name string }
	if err := c.get(path, &connections); err != nil {
		return err
	}
	if limit > 0 {
		connections = connections[:min(limit, len(connections))]
	}
	for i, connection := range connections {
		if i > 0 {
			time.Sleep(time.Duration(delay) * time.Millisecond)
		}
		c.values["connection"] = connection.Name
		if err := clearing(connectionPath)(c); err != nil {
			return err
		}
	}
	return c.conclude("Closed %d connections", len(connections))
}
