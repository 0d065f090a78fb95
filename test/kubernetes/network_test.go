//go:build tools && linux

package kubernetes

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/siltmq/siltmq/test/internal/harness"
)

const (
	isolatedVariable = "SILTMQ_TEST_ISOLATED"
	// gateway is the test's own address on the pods' network, and the DNS server's.
	gateway = "192.0.2.1"
)

var check = harness.Check

// TestMain runs the program again, with a network and mounts of its own.
func TestMain(m *testing.M) {
	if os.Getenv(isolatedVariable) != "" {
		harness.Main(m)
	}
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env = append(os.Environ(), isolatedVariable+"=1", "NO_PROXY=*")
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Run(); err != nil {
		if cmd.ProcessState == nil {
			fmt.Fprintln(os.Stderr, "cannot make namespaces, which needs root:", err)
		}
		os.Exit(1)
	}
}

// configure runs lines of "ip" in the network of a process.
func configure(t *testing.T, pid int, lines ...string) {
	t.Helper()
	cmd := exec.Command("nsenter", "--net", "--target", strconv.Itoa(pid), "ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(lines, "\n") + "\n")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("ip %q: %v: %s", lines, err, output)
	}
}

// network is a bridge for the pods, with a DNS server that knows only what it is told.
type network struct {
	t        *testing.T
	lastUsed netip.Addr

	mu      sync.Mutex
	records map[string]netip.Addr
}

func newNetwork(t *testing.T) *network {
	own, ownErr := os.Readlink("/proc/self/ns/mnt")
	parents, parentErr := os.Readlink(fmt.Sprintf("/proc/%d/ns/mnt", os.Getppid()))
	check(t, errors.Join(ownErr, parentErr))
	if own == parents {
		t.Fatalf("%s must not be set by hand", isolatedVariable)
	}
	// Without a hardware address of its own, a bridge changes that as pods come and go.
	configure(t, os.Getpid(), "link set lo up",
		"link add name pods address 02:00:00:00:00:01 type bridge", "address add "+gateway+"/24 dev pods", "link set pods up")
	t.Cleanup(func() { configure(t, os.Getpid(), "link delete pods") })
	resolvConf := filepath.Join(t.TempDir(), "resolv.conf")
	check(t, os.WriteFile(resolvConf, []byte("nameserver "+gateway+"\nsearch svc.cluster.local cluster.local\noptions ndots:5\n"), 0o644))
	check(t, syscall.Mount(resolvConf, "/etc/resolv.conf", "", syscall.MS_BIND, ""))
	t.Cleanup(func() { check(t, syscall.Unmount("/etc/resolv.conf", syscall.MNT_DETACH)) })

	n := &network{t: t, lastUsed: netip.MustParseAddr(gateway), records: map[string]netip.Addr{}}
	socket, err := net.ListenPacket("udp", gateway+":53")
	check(t, err)
	var serving sync.WaitGroup
	serving.Go(func() { n.serveDNS(socket) })
	t.Cleanup(func() {
		check(t, socket.Close())
		serving.Wait()
	})
	return n
}

// setRecord removes the name if ip is zero.
func (n *network) setRecord(name string, ip netip.Addr) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.records[name] = ip
}

func (n *network) serveDNS(socket net.PacketConn) {
	packet := make([]byte, 1500)
	for {
		size, client, err := socket.ReadFrom(packet)
		if err != nil {
			return
		}
		var query dnsmessage.Message
		if query.Unpack(packet[:size]) != nil || len(query.Questions) != 1 {
			n.t.Errorf("not a DNS query: %q", packet[:size])
			continue
		}
		answer, _ := n.answer(&query).Pack()  // it is made of what was unpacked
		_, _ = socket.WriteTo(answer, client) // the pod may have gone
	}
}

func (n *network) answer(query *dnsmessage.Message) *dnsmessage.Message {
	question := query.Questions[0]
	n.mu.Lock()
	ip := n.records[question.Name.String()]
	n.mu.Unlock()
	answer := &dnsmessage.Message{Header: dnsmessage.Header{ID: query.ID, Response: true, Authoritative: true}, Questions: query.Questions}
	if !ip.IsValid() {
		answer.RCode = dnsmessage.RCodeNameError
	} else if question.Type == dnsmessage.TypeA {
		header := dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class, TTL: 30}
		answer.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AResource{A: ip.As4()}}}
	}
	return answer
}

// sandbox is a pod's network, with an address that no pod had before.
type sandbox struct {
	ip netip.Addr
	// holder keeps the namespace, and does nothing else.
	holder *exec.Cmd
}

func (n *network) newSandbox() *sandbox {
	n.lastUsed = n.lastUsed.Next()
	s := &sandbox{ip: n.lastUsed, holder: exec.Command("sleep", "infinity")}
	s.holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	check(n.t, s.holder.Start())
	n.t.Cleanup(s.remove)
	pid := s.holder.Process.Pid
	link := fmt.Sprint("pod", s.ip.As4()[3])
	configure(n.t, os.Getpid(), fmt.Sprintf("link add name %s type veth peer name eth0 netns %d", link, pid), "link set "+link+" master pods up")
	configure(n.t, pid, "link set lo up", fmt.Sprintf("address add %s/24 dev eth0", s.ip), "link set eth0 up")
	return s
}

// remove leaves an address at which nothing answers.
func (s *sandbox) remove() {
	_ = s.holder.Process.Kill() // both fail only if it was removed before
	_ = s.holder.Wait()
}

// command returns one that runs in the sandbox.
func (s *sandbox) command(env []string, argv ...string) *exec.Cmd {
	cmd := exec.Command("nsenter", append([]string{"--net", "--target", strconv.Itoa(s.holder.Process.Pid)}, argv...)...)
	cmd.Env = env
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}
