package ctl

import (
	"regexp"
	"slices"
	"strings"
)

// builtIn lists the plugins whose features are part of the broker.
var builtIn = []string{
	"rabbitmq_auth_mechanism_ssl",
	"rabbitmq_consistent_hash_exchange",
	"rabbitmq_delayed_message_exchange",
	"rabbitmq_event_exchange",
	"rabbitmq_federation", "rabbitmq_federation_management", "rabbitmq_federation_prometheus",
	"rabbitmq_management", "rabbitmq_management_agent", "rabbitmq_prometheus",
	"rabbitmq_random_exchange",
	"rabbitmq_shovel", "rabbitmq_shovel_management", "rabbitmq_shovel_prometheus",
	"rabbitmq_web_dispatch",
}

const pluginModes = " [--offline] [--online]"

// None of these needs a running broker, so they work while an image is built.
var pluginCommands = []command{
	{
		usage: "list [<pattern>] [-m|--minimal] [-v|--verbose] [-E|--enabled] [-e|--implicitly-enabled]",
		about: "List the plugins that are built in", run: listPlugins,
	},
	{usage: "enable [<plugin>...] [--all]" + pluginModes, about: "Succeed if the plugins are built in", run: enablePlugins},
	{usage: "set [<plugin>...]" + pluginModes, about: "Succeed if the plugins are built in; the others stay", run: confirming(exitSoftware)},
	{usage: "is_enabled <plugin>..." + pluginModes, about: "Succeed if the plugins are built in", run: confirming(exitUnavailable)},
	{usage: "disable <plugin>..." + pluginModes, about: "Warn that built-in plugins stay enabled", run: disablePlugins},
}

func requireBuiltIn(names []string, code int) error {
	lacking := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(builtIn, name) })
	if len(lacking) > 0 {
		return fail(code, "SiltMQ loads no plugins and has nothing built in for %s; '%s list' shows what it has", strings.Join(lacking, ", "), pluginsName)
	}
	return nil
}

func confirming(code int) action {
	return func(c *call) error {
		if err := requireBuiltIn(c.rest, code); err != nil {
			return err
		}
		if len(c.rest) == 0 {
			return c.conclude("Built-in plugins stay enabled")
		}
		return c.conclude("Already built in and enabled: %s", strings.Join(c.rest, ", "))
	}
}

func enablePlugins(c *call) error {
	if c.has("all") {
		c.rest = append(c.rest, builtIn...)
	}
	if len(c.rest) == 0 {
		return fail(exitUsage, "name a plugin, or give --all")
	}
	return confirming(exitSoftware)(c)
}

func disablePlugins(c *call) error {
	if err := requireBuiltIn(c.rest, exitSoftware); err != nil {
		return err
	}
	for _, name := range c.rest {
		c.warn("Warning: %s is built in and stays enabled; settings such as --http-listen turn listeners off", name)
	}
	return nil
}

func listPlugins(c *call) error {
	pattern, err := regexp.Compile(c.values["pattern"])
	if err != nil {
		return fail(exitUsage, "<pattern>: %v", err)
	}
	plugins := []object{}
	for _, name := range builtIn {
		switch {
		case !pattern.MatchString(name):
		case c.wantsJSON():
			plugins = append(plugins, object{"name": name, "version": c.Version, "enabled": "enabled"})
		case c.has("minimal"):
			c.say("%s", name)
		default:
			c.say("[E*] %-31s %s (built in)", name, c.Version)
		}
	}
	if c.wantsJSON() {
		c.line(jsonText(object{"plugins": plugins}))
	}
	return nil
}
