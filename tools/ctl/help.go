package ctl

import "strings"

func (c *call) listCommands() {
	c.say("Usage: %s [OPTION...] COMMAND [ARGUMENT...]", c.Name)
	for _, s := range c.sections() {
		c.heading(s.title + ":")
		for _, m := range s.commands {
			c.say("  %-32s %s", m.name(), m.about)
		}
	}
	c.listOptions()
}

func (c *call) describe(m *command) {
	c.say("Usage: %s %s", c.Name, m.usage)
	c.heading(m.about + ".")
	if m.list != nil {
		c.say("Columns: %s", strings.Join(m.list.names(), " "))
		c.say("By default: %s", strings.Join(columnNames(m.list.columns), " "))
	}
	c.listOptions()
}

// describeGroup describes the commands of two words that start with first, if there are any.
func (c *call) describeGroup(commands []command, first string) (found bool) {
	for _, m := range commands {
		if strings.HasPrefix(m.name(), first+" ") {
			found = true
			c.say("%s %s", c.Name, m.usage)
			c.say("  %s.", m.about)
		}
	}
	if found {
		c.listOptions()
	}
	return found
}

func (c *call) listOptions() {
	c.heading("Options, anywhere before a --:")
	for _, o := range commonOptions {
		c.say("  %-3s%-26s%s", o.short, o.long, o.about)
	}
}
