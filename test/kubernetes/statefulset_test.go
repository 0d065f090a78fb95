//go:build tools && linux

package kubernetes

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/test/internal/harness"
)

const (
	unresolved = "waiting for a node's name to resolve"
	// ctl's exit codes.
	exitUnavailable, exitTimeout = 69, 75
)

// One cluster goes through it all, so that consuming at the end shows that no step lost a message.
func TestToolStatefulSetKeepsEveryConfirmedMessage(t *testing.T) {
	s := newStatefulSet(t)
	formsOnceAllNamesResolve(s)
	l := startLoad(s)
	l.awaitProgress()
	for _, step := range []func(*statefulSet, *load){preStopWaitsForAMissingPod, founderReturnsEmpty, rollingUpdate, scalesUpAndDown, returnsAfterAllDied} {
		step(s, l)
		wantOneCluster(s)
		l.awaitProgress()
	}
	l.stop()
	consumersReachAlarmedPods(s, l)
	listedNodeWaitsForItsName(s)
}

func awaitAllReady(s *statefulSet) {
	s.t.Helper()
	for _, p := range s.all() {
		p.await(true)
	}
}

func timesFounded(s *statefulSet) (n int) {
	for number := range s.spec.Replicas + 1 {
		n += strings.Count(s.log(number), "founding the cluster")
	}
	return n
}

// wantOneCluster waits until each pod has just the existing pods as its running members.
func wantOneCluster(s *statefulSet) {
	t := s.t
	t.Helper()
	awaitAllReady(s)
	if n := timesFounded(s); n != 1 {
		t.Fatalf("a cluster was founded %d times", n)
	}
	var members []string
	for _, p := range s.all() {
		members = append(members, fmt.Sprintf(`{"name":%q,"running":true}`, podName(p.number)))
	}
	want := "[" + strings.Join(members, ",") + "]"
	for _, p := range s.all() {
		harness.Eventually(t, func() error {
			if got, err := p.get("/api/nodes?columns=name,running"); got != want {
				return cmp.Or(err, fmt.Errorf("%s has the members %s, want %s", podName(p.number), got, want))
			}
			return nil
		})
	}
}

func formsOnceAllNamesResolve(s *statefulSet) {
	t := s.t
	last := s.create(2)
	last.awaitLog(unresolved)
	last.await(false)
	// The other two see each other, and are a majority of the three.
	first := s.create(0).publish()
	first.awaitLog("unreachable=\"[siltmq-1 siltmq-2]\"")
	s.create(1).publish()
	first.awaitLog("unreachable=[siltmq-2]")
	if code, output := first.preStop(); code != exitUnavailable {
		t.Fatalf("preStop of a pod that has not formed exited with %d: %s", code, output)
	}
	first.await(false)
	if timesFounded(s) != 0 || strings.Count(last.log(), unresolved) != 1 {
		t.Fatalf("want no cluster yet, and %q once from the last pod", unresolved)
	}
	last.publish()
	wantOneCluster(s)
}

func preStopWaitsForAMissingPod(s *statefulSet, l *load) {
	pods := s.all()
	pods[2].kill()
	harness.Eventually(s.t, func() error {
		if code, output := pods[1].preStop("--timeout", "0.5"); code != exitTimeout || !strings.Contains(output, "without a majority") {
			return fmt.Errorf("preStop exited with %d: %s", code, output)
		}
		return nil
	})
	l.awaitProgress()
	s.create(2).publish()
	pods[1].terminate()
	l.awaitProgress()
	s.create(1).publish()
}

// The first pod would found a cluster, if it believed that its peers have none.
func founderReturnsEmpty(s *statefulSet, l *load) {
	pods := s.all()
	pods[0].kill()
	check(s.t, os.RemoveAll(s.volume("data", 0)))
	for number := range pods {
		s.point(number, netip.Addr{})
	}
	empty := s.create(0)
	empty.awaitLog(unresolved)
	// As if the others had lately had this address. Their open connections go on.
	for _, number := range []int{1, 2, 0} {
		s.point(number, empty.ip)
	}
	empty.awaitLog("unreachable=\"[siltmq-1 siltmq-2]\"")
	l.awaitProgress()
	empty.await(false)
	pods[2].publish()
	empty.awaitLog("joined the cluster")
	pods[1].publish()
}

// rollingUpdate waits only for readiness, without the manifest's minReadySeconds.
func rollingUpdate(s *statefulSet, l *load) {
	for _, old := range slices.Backward(s.all()) {
		old.terminate()
		l.awaitProgress()
		s.create(old.number).publish().await(true)
	}
}

func scalesUpAndDown(s *statefulSet, l *load) {
	t := s.t
	added := s.spec.Replicas
	refused := s.create(added).publish()
	if refused.awaitExit() == 0 || !strings.Contains(refused.log(), "raise it") {
		t.Fatal("a pod beyond the cluster's size was not refused")
	}
	s.template.setVariable("SILTMQ_CLUSTER_SIZE", fmt.Sprint(added+1))
	p := s.create(added).publish()
	wantOneCluster(s)
	l.awaitProgress()

	p.terminate()
	harness.Eventually(t, func() error {
		if code, output := s.all()[0].run(entryPoint, "ctl", "forget_cluster_node", podName(added)); code != 0 {
			return fmt.Errorf("forget_cluster_node exited with %d: %s", code, output)
		}
		return nil
	})
	s.template.setVariable("SILTMQ_CLUSTER_SIZE", fmt.Sprint(added))
}

// restartAll kills all pods, and makes new ones that DNS knows nothing of.
func restartAll(s *statefulSet) {
	for _, p := range s.all() {
		p.kill()
		s.point(p.number, netip.Addr{})
	}
	for number := range s.spec.Replicas {
		s.create(number)
	}
}

func returnsAfterAllDied(s *statefulSet, _ *load) {
	restartAll(s)
	for _, p := range s.all() {
		p.awaitLog("protocol=amqp") // a member does not wait for DNS
		p.await(false)
	}
	for _, p := range s.all() {
		p.publish()
	}
}

func consumersReachAlarmedPods(s *statefulSet, l *load) {
	s.template.setVariable("SILTMQ_DISK_FREE_LIMIT", "900TB")
	restartAll(s)
	for _, p := range s.all() {
		p.publish()
	}
	for _, p := range s.all() {
		p.awaitLog("publishers are blocked")
		p.await(true)
	}
	l.wantAllFrom(s.endpoints()[0])
}

// This node is a cluster of its own, and must resolve its name to listen at all.
func listedNodeWaitsForItsName(s *statefulSet) {
	number := s.spec.Replicas
	check(s.t, os.RemoveAll(s.volume("data", number)))
	s.template.setVariable("SILTMQ_CLUSTER_DNS", "")
	s.template.setVariable("SILTMQ_CLUSTER_SIZE", "")
	s.template.setVariable("SILTMQ_CLUSTER_PEERS", podName(number)+"=lone.cluster.local:25672")
	p := s.create(number)
	p.awaitLog(unresolved)
	s.network.setRecord("lone.cluster.local.", p.ip)
	p.await(true)
}
