package links_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func (s *site) export() (file harness.Object) {
	s.t.Helper()
	_, answer := s.admin.Do(http.MethodGet, nil, "definitions")
	check(s.t, json.Unmarshal([]byte(answer), &file))
	return file
}

// load imports a file and returns the report.
func (s *site) load(file harness.Object) string {
	s.t.Helper()
	status, answer := s.admin.Do(http.MethodPost, file, "definitions")
	if status != http.StatusOK {
		s.t.Fatalf("importing: %d %s", status, answer)
	}
	return answer
}

func (s *site) clusterName() any { return harness.Connect(s.t, s.url).Conn.Properties["cluster_name"] }

func TestBrokerSetUpFromAnExportGetsEveryFederatedMessage(t *testing.T) {
	up, first := twoSites(t)
	second := newSite(t)
	first.bind("q", "key")
	first.federateFrom(up.url, nil)
	second.load(first.export())
	if name := first.clusterName(); name == second.clusterName() {
		t.Fatalf("both brokers are named %v", name)
	}
	harness.Eventually(t, func() error {
		bindings := up.list("exchanges", up.vhost, "events", "bindings", "source")
		if len(bindings) != 2 {
			return fmt.Errorf("want a binding from each broker, got %v", bindings)
		}
		return nil
	})
	bodies := []string{"a", "b", "c", "d"}
	up.SendText("events", "key", bodies...)
	first.expect("q", bodies...)
	second.expect("q", bodies...)
}

func TestImportTakesOnlyAChosenClusterName(t *testing.T) {
	source, target := twoSites(t)
	// The generated name is as the broker made it, so this follows a change to its form.
	generated := source.clusterName().(string)
	for _, test := range []struct {
		product, name string
		taken         bool
	}{
		{product: "SiltMQ", name: generated},
		{product: "SiltMQ", name: "siltmq-x7kq2a@host"},
		{name: "siltmq-x7Kq2A@host"},
		{name: "siltmq-europe@host", taken: true},
		{product: "SiltMQ", name: "billing", taken: true},
		{product: "RabbitMQ", name: "rabbit@host", taken: true},
	} {
		report := target.load(harness.Object{
			"product_name":      test.product,
			"global_parameters": []harness.Object{{"name": "cluster_name", "value": test.name}},
		})
		taken, reported := target.clusterName() == test.name, strings.Contains(report, "set_cluster_name")
		if taken != test.taken || reported == test.taken {
			t.Errorf("%+v: the name is %v after %s", test, target.clusterName(), report)
		}
	}
	for _, chosen := range []string{"east", "siltmq-PROD01@host"} {
		source.admin.Put(harness.Object{"name": chosen}, "cluster-name")
		target.load(source.export())
		if got := target.clusterName(); got != chosen {
			t.Errorf("an export of %s gave the name %v", chosen, got)
		}
	}
}
