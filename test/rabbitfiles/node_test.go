//go:build rabbitmq

package rabbitfiles

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/siltmq/siltmq/test/internal/harness"
)

const nodeName = "files@localhost"

// flagsBeforeContainers are those that 3.13 requires. With no others, it stores messages as 3.12 did.
const flagsBeforeContainers = "classic_mirrored_queue_version,quorum_queue,stream_queue,implicit_default_bindings," +
	"virtual_host_metadata,maintenance_mode_status,user_limits,stream_single_active_consumer,feature_flags_v2," +
	"direct_exchange_routing_v2,listener_records_in_ets,tracking_records_in_ets,classic_queue_type_delivery_support," +
	"empty_basic_get_metric,drop_unroutable_metric"

// node is a RabbitMQ on loopback that can be killed and started again.
type node struct {
	t            *testing.T
	prefix, home string
	// old says that it is 3.13.
	old              bool
	amqp, http, mqtt string
	environment      []string
	server           *exec.Cmd
}

func port(address string) string { return address[strings.LastIndex(address, ":")+1:] }

func newNode(t *testing.T, prefix string) *node {
	n := &node{t: t, prefix: prefix, home: t.TempDir(), amqp: harness.FreeAddress(t), http: harness.FreeAddress(t), mqtt: harness.FreeAddress(t)}
	releases, _ := filepath.Glob(prefix + "/lib/rabbitmq/plugins/rabbit-3.13.*")
	n.old = len(releases) > 0
	mapper := harness.FreeAddress(t)
	n.environment = []string{
		"HOME=" + n.home, "PATH=" + prefix + "/bin:" + os.Getenv("PATH"), "CONDA_PREFIX=" + prefix, "LANG=C.UTF-8",
		"ERL_EPMD_PORT=" + port(mapper), "RABBITMQ_DIST_PORT=" + port(harness.FreeAddress(t)), "RABBITMQ_NODENAME=" + nodeName,
		"RABBITMQ_CONFIG_FILE=" + n.home + "/rabbitmq.conf", "RABBITMQ_ENABLED_PLUGINS_FILE=" + n.home + "/plugins",
		"RABBITMQ_MNESIA_BASE=" + n.home + "/mnesia", "RABBITMQ_LOG_BASE=" + n.home + "/log",
		"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=+S 1", // the nodes run side by side
	}
	settings := []string{
		"listeners.tcp.default = " + n.amqp, "management.tcp.ip = 127.0.0.1", "management.tcp.port = " + port(n.http),
		"distribution.listener.interface = 127.0.0.1",
		"message_interceptors.incoming.set_header_routing_node.overwrite = false",
	}
	plugins := "[rabbitmq_management]."
	if n.old {
		settings = append(settings, "classic_queue.default_version = 2")
		n.environment = append(n.environment, "RABBITMQ_FEATURE_FLAGS="+flagsBeforeContainers)
	} else {
		settings = append(settings, "mqtt.listeners.tcp.default = "+n.mqtt, "message_interceptors.incoming.set_header_timestamp.overwrite = false")
		plugins = "[rabbitmq_management, rabbitmq_mqtt]."
	}
	check(t, os.WriteFile(n.home+"/rabbitmq.conf", []byte(strings.Join(settings, "\n")+"\n"), 0o600))
	check(t, os.WriteFile(n.home+"/plugins", []byte(plugins), 0o600))
	// Erlang would otherwise start its port mapper as a daemon that outlives the test.
	n.launch("epmd", "-address", "127.0.0.1", "-port", port(mapper))
	n.awaitListener(mapper)
	return n
}

// launch gives a program a process group, which ends with the test at the latest.
func (n *node) launch(program string, args ...string) *exec.Cmd {
	output, err := os.OpenFile(n.home+"/output", os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	check(n.t, err)
	defer output.Close()
	cmd := exec.Command(n.prefix+"/bin/"+program, args...)
	cmd.Env = n.environment
	cmd.Dir = n.home
	cmd.Stdout = output
	cmd.Stderr = output
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	check(n.t, cmd.Start())
	n.t.Cleanup(func() {
		if cmd.ProcessState == nil {
			n.end(cmd, -cmd.Process.Pid, syscall.SIGKILL)
		}
	})
	return cmd
}

func (n *node) end(cmd *exec.Cmd, pid int, signal syscall.Signal) {
	check(n.t, syscall.Kill(pid, signal))
	_ = cmd.Wait() // it ends by the signal
}

// await is harness.Eventually with the patience that RabbitMQ needs.
func (n *node) await(condition func() error) {
	n.t.Helper()
	deadline := time.Now().Add(2 * time.Minute)
	for err := condition(); err != nil; err = condition() {
		if time.Now().After(deadline) {
			output, _ := os.ReadFile(n.home + "/output")
			n.t.Fatalf("%v; RabbitMQ printed:\n%s", err, output)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func (n *node) awaitListener(address string) {
	n.t.Helper()
	n.await(func() error {
		conn, err := net.Dial("tcp", address)
		if err == nil {
			err = conn.Close()
		}
		return err
	})
}

func (n *node) start() {
	n.t.Helper()
	n.server = n.launch("rabbitmq-server")
	n.awaitListener(n.amqp)
	n.awaitListener(n.http)
}

// kill returns once Erlang, which is a child of the script that was started, is gone too.
func (n *node) kill() {
	n.end(n.server, -n.server.Process.Pid, syscall.SIGKILL)
	n.await(func() error {
		if _, notes, _ := n.inspect("queues"); strings.Contains(notes, "is running") {
			return errors.New(notes)
		}
		return nil
	})
}

// stop leaves it to the script to stop Erlang in order.
func (n *node) stop() { n.end(n.server, n.server.Process.Pid, syscall.SIGTERM) }

func (n *node) dataDir() string { return n.home + "/mnesia/" + nodeName }

func (n *node) url(vhost string) string {
	return harness.As(n.t, "amqp://"+n.amqp, "guest", "guest", vhost)
}

func (n *node) admin() *harness.Admin { return harness.NewAdmin(n.t, "http://"+n.http) }

// inspect gives the command what users would type for /var/lib/rabbitmq.
func (n *node) inspect(args ...string) (out, notes string, code int) {
	var stdout, stderr strings.Builder
	cmd := exec.Command(harness.Binary(n.t), append(append([]string{"inspect"}, args...), n.home)...)
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		n.t.Fatal(err)
	}
	return stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()
}
