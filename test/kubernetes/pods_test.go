//go:build tools && linux

package kubernetes

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/siltmq/siltmq/test/internal/harness"
)

const (
	setName   = "siltmq"
	namespace = "messaging"
	// entryPoint is the image's.
	entryPoint = "/usr/bin/siltmq"
	// dialTimeout is short because nothing answers at a deleted pod's address.
	dialTimeout = 2 * time.Second
)

// statefulSet does for the manifest what its controller and the kubelets would.
type statefulSet struct {
	t        *testing.T
	manifest map[string]spec
	spec     spec
	template container
	network  *network
	// home has the Secret's volume, and each pod's data and log.
	home   string
	secret map[string]string

	mu   sync.Mutex
	pods map[int]*pod
}

// pod is one life of a pod, from its creation to its deletion.
type pod struct {
	*sandbox
	set     *statefulSet
	number  int
	env     []string
	process *exec.Cmd
	exited  chan struct{}
	// logStart is how much earlier pods of this name have logged.
	logStart int
}

func newStatefulSet(t *testing.T) *statefulSet {
	s := &statefulSet{t: t, manifest: readManifest(t), home: t.TempDir(), network: newNetwork(t), pods: map[int]*pod{}}
	s.spec = s.manifest["StatefulSet/"+setName]
	s.template = s.spec.Template.Spec.Containers[0]
	// The tests create pods without waiting, and publish their names before they are ready.
	headless := s.manifest["Service/"+s.spec.ServiceName]
	if s.spec.PodManagementPolicy != "Parallel" || headless.ClusterIP != "None" || !headless.PublishNotReadyAddresses {
		t.Fatal("with this manifest, pods would wait for each other to be ready")
	}
	s.secret = map[string]string{"admin-password": rand.Text(), "cluster-secret": rand.Text(), "accepted-secret": ""}
	check(t, os.Mkdir(s.volume("secret", 0), 0o700))
	for key, value := range s.secret {
		check(t, os.WriteFile(filepath.Join(s.volume("secret", 0), key), []byte(value), 0o600))
	}
	t.Cleanup(func() {
		if t.Failed() {
			for number := range s.spec.Replicas + 1 {
				t.Logf("log of %s:\n%s", podName(number), s.log(number))
			}
		}
	})
	return s
}

func podName(number int) string { return fmt.Sprintf("%s-%d", setName, number) }

func (s *statefulSet) volume(name string, number int) string {
	if name == "secret" {
		return filepath.Join(s.home, name)
	}
	return filepath.Join(s.home, name+"-"+podName(number))
}

func (s *statefulSet) logFile(number int) string { return s.volume("log", number) }

// log returns what all pods of that number have logged.
func (s *statefulSet) log(number int) string {
	text, _ := os.ReadFile(s.logFile(number)) // there is none before the first
	return string(text)
}

// point gives a pod's name an address in DNS, or none if that is zero.
func (s *statefulSet) point(number int, ip netip.Addr) {
	s.network.setRecord(fmt.Sprintf("%s.%s.%s.svc.cluster.local.", podName(number), s.spec.ServiceName, namespace), ip)
}

// environment returns the container's variables, with paths moved to where its volumes are.
func (s *statefulSet) environment(number int) (env []string) {
	fields := map[string]string{"metadata.name": podName(number), "metadata.namespace": namespace}
	var references []string
	for _, v := range s.template.Env {
		value := cmp.Or(fields[v.From.Field.Path], s.secret[v.From.Secret.Key], strings.NewReplacer(references...).Replace(v.Value))
		references = append(references, "$("+v.Name+")", value)
		for _, mount := range s.template.Mounts {
			if rest, inVolume := strings.CutPrefix(value, mount.Path); inVolume {
				value = s.volume(mount.Name, number) + rest
			}
		}
		env = append(env, v.Name+"="+value)
	}
	return env
}

// create starts a pod, and leaves DNS as it is.
func (s *statefulSet) create(number int) *pod {
	t := s.t
	p := &pod{sandbox: s.network.newSandbox(), set: s, number: number, env: s.environment(number), exited: make(chan struct{})}
	p.logStart = len(s.log(number))
	check(t, os.MkdirAll(s.volume("data", number), 0o700))
	log, err := os.OpenFile(s.logFile(number), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	check(t, err)
	defer log.Close()
	p.process = p.exec(append([]string{entryPoint}, s.template.Args...)...)
	p.process.Stderr = log
	check(t, p.process.Start())
	go func() {
		_ = p.process.Wait() // the outcome is in ProcessState
		close(p.exited)
	}()
	t.Cleanup(p.kill)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pods[number] = p
	return p
}

// all returns the pods that exist, by number.
func (s *statefulSet) all() []*pod {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Values(s.pods), func(a, b *pod) int { return a.number - b.number })
}

// endpoints returns the AMQP addresses that the clients' Service leads to now. Any goroutine may call it.
func (s *statefulSet) endpoints() (urls []string) {
	service := s.manifest["Service/"+setName]
	for _, p := range s.all() {
		if service.PublishNotReadyAddresses || p.probe(s.template.Readiness) == nil {
			urls = append(urls, fmt.Sprintf("amqp://admin:%s@%s/", s.secret["admin-password"], p.address(service.Ports[0].TargetPort)))
		}
	}
	return urls
}

func (p *pod) address(port string) netip.AddrPort {
	return netip.AddrPortFrom(p.ip, p.set.template.port(port))
}

// exec returns a command in the container, whose image holds only one program.
func (p *pod) exec(argv ...string) *exec.Cmd {
	if argv[0] != entryPoint {
		p.set.t.Fatalf("the image has no %s", argv[0])
	}
	return p.command(p.env, append([]string{harness.Binary(p.set.t)}, argv[1:]...)...)
}

// run is exec to its end.
func (p *pod) run(argv ...string) (code int, output string) {
	cmd := p.exec(argv...)
	text, _ := cmd.CombinedOutput() // the exit code tells
	return cmd.ProcessState.ExitCode(), string(text)
}

func (p *pod) preStop(more ...string) (code int, output string) {
	return p.run(slices.Concat(p.set.template.Lifecycle.PreStop.Exec.Command, more)...)
}

func (p *pod) publish() *pod {
	p.set.point(p.number, p.ip)
	return p
}

func (p *pod) log() string { return p.set.log(p.number)[p.logStart:] }

func (p *pod) awaitLog(text string) {
	p.set.t.Helper()
	harness.Eventually(p.set.t, func() error {
		if !strings.Contains(p.log(), text) {
			return fmt.Errorf("%s has not logged %q", podName(p.number), text)
		}
		return nil
	})
}

// fetch returns the body of a successful answer.
func fetch(url string) (string, error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	client := http.Client{Timeout: harness.Patience, Transport: &http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true}}
	response, err := client.Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s: %s", url, response.Status, body)
	}
	return strings.TrimSpace(string(body)), err
}

func (p *pod) probe(which probe) error {
	_, err := fetch("http://" + p.address(which.Get.Port).String() + which.Get.Path)
	return err
}

func (p *pod) get(path string) (string, error) {
	return fetch(fmt.Sprintf("http://admin:%s@%s%s", p.set.secret["admin-password"], p.address("http"), path))
}

// await waits until the pod is ready, or until it is not. It must be live all the while.
func (p *pod) await(ready bool) {
	t := p.set.t
	t.Helper()
	template := &p.set.template
	harness.Eventually(t, func() error { return p.probe(template.Startup) })
	harness.Eventually(t, func() error {
		check(t, p.probe(template.Liveness))
		if err := p.probe(template.Readiness); (err == nil) != ready {
			return cmp.Or(err, fmt.Errorf("%s is ready", podName(p.number)))
		}
		return nil
	})
}

// terminate deletes the pod gracefully. Its name keeps the old address.
func (p *pod) terminate() {
	t := p.set.t
	t.Helper()
	if code, output := p.preStop("--timeout", fmt.Sprint(harness.Patience.Seconds())); code != 0 {
		t.Fatalf("preStop of %s exited with %d: %s", podName(p.number), code, output)
	}
	check(t, p.process.Process.Signal(syscall.SIGTERM))
	if code := p.awaitExit(); code != 0 {
		t.Fatalf("%s exited with %d", podName(p.number), code)
	}
}

func (p *pod) awaitExit() (code int) {
	p.set.t.Helper()
	harness.Eventually(p.set.t, func() error {
		select {
		case <-p.exited:
			return nil
		default:
			return fmt.Errorf("%s still runs", podName(p.number))
		}
	})
	p.kill()
	return p.process.ProcessState.ExitCode()
}

// kill deletes the pod at once.
func (p *pod) kill() {
	p.set.mu.Lock()
	maps.DeleteFunc(p.set.pods, func(_ int, other *pod) bool { return other == p })
	p.set.mu.Unlock()
	_ = p.process.Process.Kill() // it fails only if that has exited
	<-p.exited
	p.remove()
}
