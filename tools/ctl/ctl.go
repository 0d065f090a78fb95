// Package ctl is the command line for operators. It takes the commands of
// rabbitmqctl and rabbitmq-diagnostics, -plugins, -queues and -upgrade, and
// carries them out through the HTTP API.
//
// # Invariants
//
//  1. It speaks only HTTP, over TCP or the data directory's socket.
//  2. A command is one row of a table. Its usage line is also its grammar.
//  3. Text from users or the broker is escaped before it is printed, and no
//     message repeats a password.
//
// An import reads its input on a goroutine, which an interrupt leaves behind, and locks its progress file.
// A restore has a goroutine for the part that it is sending, and waits for it.
package ctl

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"
)

// Program is the command line under one of its names.
type Program struct {
	// Name is what the user typed to start it, and selects the commands.
	Name    string
	Version string
	// DataDir and HTTPAddress are where a broker with no settings is found.
	DataDir, HTTPAddress string
	In                   *os.File
	Out, Err             io.Writer
}

const pluginsName = "rabbitmq-plugins"

// AnswersTo reports whether a link of this name should run a Program.
func AnswersTo(name string) bool {
	return slices.Contains([]string{"rabbitmqctl", "rabbitmq-diagnostics", "rabbitmq-queues", "rabbitmq-upgrade", pluginsName}, name)
}

// A command is a row of a table.
type command struct {
	// usage is the name, of one word or two, then any of <argument>, [<optional>],
	// <several>..., [<any>...], [--switch], [--option=VALUE] and --required=VALUE.
	usage, about string
	// banner is a template, printed first unless the output is to be parsed.
	banner string
	run    action
	// list takes the place of run for a command that prints a table.
	list *listing
	// timeout replaces defaultTimeout.
	timeout time.Duration
}

type action func(*call) error

func (m *command) name() string {
	if end := strings.IndexAny(m.usage, "<[-"); end >= 0 {
		return strings.TrimSpace(m.usage[:end])
	}
	return m.usage
}

// find returns the command that words start with, and the words after its name.
func (c *call) find(commands []command, words []string) (*command, []string, error) {
	var verbs []string
	for i := range commands {
		name := strings.Fields(commands[i].name())
		if len(words) >= len(name) && slices.Equal(words[:len(name)], name) {
			return &commands[i], words[len(name):], nil
		} else if name[0] == words[0] {
			verbs = append(verbs, name[1])
		}
	}
	if verbs != nil {
		return nil, nil, fail(exitUsage, "'%s' must be followed by one of: %s", words[0], strings.Join(verbs, ", "))
	}
	return nil, nil, fail(exitUsage, "there is no command '%s'; '%s help' lists them", words[0], c.Name)
}

type section struct {
	title    string
	commands []command
}

func (p *Program) sections() []section {
	if p.Name == pluginsName {
		return []section{{title: "Plugins", commands: pluginCommands}}
	}
	return []section{
		{title: "Node", commands: nodeCommands},
		{title: "Cluster and quorum queues", commands: clusterCommands},
		{title: "Health checks", commands: checkCommands},
		{title: "Audit and tracing", commands: auditCommands},
		{title: "Queues, exchanges and bindings", commands: slices.Concat(queueCommands, undoCommands)},
		{title: "Messages", commands: slices.Concat(messageCommands, rewindCommands, transferCommands)},
		{title: "Sharded queues", commands: shardCommands},
		{title: "Connections", commands: connectionCommands},
		{title: "Users", commands: userCommands},
		{title: "Permissions", commands: permissionCommands},
		{title: "Virtual hosts", commands: vhostCommands},
		{title: "Policies and parameters", commands: policyCommands},
		{title: "Shovels", commands: shovelCommands},
		{title: "Federation", commands: federationCommands},
		{title: "Limits", commands: limitCommands},
		{title: "Definitions", commands: definitionCommands},
		{title: "Backup", commands: backupCommands},
	}
}

func (p *Program) commands() (all []command) {
	for _, s := range p.sections() {
		all = append(all, s.commands...)
	}
	return all
}

// A call is one run of a command.
type call struct {
	*Program
	// values holds the arguments and options that were given, and the vhost, by name.
	values map[string]string
	// vhostGiven says that the vhost is not just the default.
	vhostGiven bool
	// rest holds the values of a last argument that repeats.
	rest    []string
	timeout time.Duration
	out     *bufio.Writer
	api     *endpoint
}

// Run carries out a command line and returns the exit code.
func (p *Program) Run(args []string) int {
	c := &call{Program: p, values: map[string]string{"vhost": "/"}, out: bufio.NewWriter(p.Out)}
	err := c.execute(args)
	flushErr := c.out.Flush()
	err = cmp.Or(err, flushErr)
	if err == nil {
		return 0
	}
	c.warn("Error: %v", err)
	return exitCode(err)
}

func (c *call) execute(args []string) error {
	commands := c.commands()
	words, err := c.takeOptions(args, commands)
	if err != nil {
		return err
	}
	if len(words) > 0 && words[0] == "help" {
		words = words[1:]
		c.values["help"] = ""
	}
	if len(words) == 0 && c.has("version") {
		return printVersion(c)
	}
	if len(words) == 0 {
		c.listCommands()
		if c.has("help") {
			return nil
		}
		return fail(exitUsage, "no command was given")
	}
	if len(words) == 1 && c.has("help") && c.describeGroup(commands, words[0]) {
		return nil
	}
	m, words, err := c.find(commands, words)
	if err != nil {
		return err
	}
	if c.has("help") {
		c.describe(m)
		return nil
	}
	if err := c.bind(m, words); err != nil {
		return err
	}
	if m.list != nil {
		return m.list.print(c, m.banner)
	}
	c.inform(c.expand(m.banner))
	return m.run(c)
}

// rabbitmqctl's exit codes, which are those of sysexits.h.
const (
	exitUsage       = 64
	exitData        = 65
	exitNoUser      = 67
	exitUnavailable = 69
	exitSoftware    = 70
	exitTimeout     = 75
	exitRefused     = 77
)

// A failure is an error with an exit code.
type failure struct {
	code int
	text string
	// status is that of the HTTP answer behind it, if any.
	status int
}

func (f *failure) Error() string { return f.text }

func fail(code int, format string, args ...any) error {
	return &failure{code: code, text: fmt.Sprintf(format, args...)}
}

func exitCode(err error) int {
	if f, ok := errors.AsType[*failure](err); ok {
		return f.code
	}
	return exitSoftware
}
