package definitions

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/siltmq/siltmq/internal/base/password"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// apply imports files into a store that refuses nothing, and returns each write.
func apply(t *testing.T, in Import, files ...string) (writes [][]meta.Object, report Report) {
	t.Helper()
	for _, file := range files {
		if err := in.Read([]byte(file)); err != nil {
			t.Fatalf("%s: %v", file, err)
		}
	}
	report, err := in.Apply(func(objects ...meta.Object) ([]error, error) {
		writes = append(writes, objects)
		return make([]error, len(objects)), nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return writes, report
}

func TestItemsBecomeObjects(t *testing.T) {
	for name, test := range map[string]struct {
		file string
		want []meta.Object
	}{
		"tags in one string": {
			file: `{"users":[{"name":"u","password_hash":"AQI=","tags":"a, b,","limits":[["max-channels",2]]}]}`,
			want: []meta.Object{meta.User{
				Name: "u", PasswordHash: []byte{1, 2}, Algorithm: password.SHA256, Tags: []string{"a", "b"}, Limits: map[string]int{"max-channels": 2},
			}},
		},
		"hash of RabbitMQ 3.5": {
			file: `{"users":[{"name":"u","password_hash":"AQI="}],"rabbit_version":"3.5.7"}`,
			want: []meta.Object{meta.User{Name: "u", PasswordHash: []byte{1, 2}, Algorithm: password.MD5}},
		},
		"vhost with limits in pairs": {
			file: `{"vhosts":[{"name":"v","limits":[["max-queues",5]],"metadata":{"description":"d","default_queue_type":"undefined"}}]}`,
			want: []meta.Object{
				meta.VHost{Name: "v", Description: "d"},
				meta.Parameter{VHost: "v", Component: "vhost-limits", Name: "limits", Value: json.RawMessage(`{"max-queues":5}`)},
			},
		},
		"operator policy": {
			file: `{"parameters":[{"vhost":"v","component":"operator_policy","name":"p","value":{"pattern":"^a","priority":"3","definition":{"b":1, "a":2}}}]}`,
			want: []meta.Object{meta.Policy{
				VHost: "v", Name: "p", Operator: true, Pattern: "^a", ApplyTo: "all", Priority: 3, Definition: json.RawMessage(`{"a":2,"b":1}`),
			}},
		},
		"exchange is durable by default": {
			file: `{"exchanges":[{"vhost":"v","name":"x","type":"topic","internal":"true","arguments":[]}]}`,
			want: []meta.Object{meta.Exchange{VHost: "v", Name: "x", Type: "topic", Durable: true, Internal: true}},
		},
		"queue type as a module": {
			file: `{"queues":[{"vhost":"v","name":"q","type":"rabbit_quorum_queue"}]}`,
			want: []meta.Object{meta.Queue{VHost: "v", Name: "q", Type: "quorum", Durable: true}},
		},
		"queue type undefined": {
			file: `{"queues":[{"vhost":"v","name":"q","arguments":{"x-queue-type":"undefined"}}]}`,
			want: []meta.Object{meta.Queue{VHost: "v", Name: "q", Durable: true, Arguments: wire.Table{}}},
		},
		"binding to an exchange": {
			file: `{"bindings":[{"vhost":"v","source":"a","destination":"b","destination_type":"exchange","routing_key":"#"}]}`,
			want: []meta.Object{meta.Binding{VHost: "v", Source: "a", Destination: "b", ToExchange: true, Key: "#"}},
		},
		"the node keeps its id and members": {
			file: `{"global_parameters":[{"name":"internal_cluster_id","value":"x"},{"name":"internal_cluster_members","value":[]}],"queues":null}`,
		},
	} {
		writes, report := apply(t, Import{}, test.file)
		if got := slices.Concat(writes...); !reflect.DeepEqual(got, test.want) || len(report.Skipped) > 0 {
			t.Errorf("%s:\n got %+v\nwant %+v\n%+v", name, got, test.want, report)
		}
	}
}

func TestMalformedFileNamesThePlaceAndTheCause(t *testing.T) {
	for file, want := range map[string]string{
		"":                          "line 1, column 1: not valid JSON",
		"\n []":                     "line 2, column 2: definitions must be a JSON object",
		`{"error":1}`:               "line 1, column 1: these are not definitions",
		"{\"é\xe9\":1}":             "line 1, column 4: this is not UTF-8",
		"\ufeff{\"é\xe9\":1}":       "line 1, column 4: this is not UTF-8",
		`{"users":{}}`:              "line 1, column 10: 'users' must be an array",
		`{"users":[{"name":5}]}`:    "line 1, column 11: users[0]: 'name' cannot be a JSON number",
		`{"queues":[{"name":"q"}]}`: "queues[0]: 'vhost' is missing",
		`{"parameters":[{"vhost":"v","component":"","name":"p","value":1}]}`:                 "'component' is empty",
		`{"parameters":[{"vhost":"v","component":"operator_policy","name":"p","value":{}}]}`: "in 'value': 'pattern' is missing",
	} {
		if err := new(Import).Read([]byte(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", file, err, want)
		}
	}
}

func TestEncodingsOfAFileAgree(t *testing.T) {
	const file = "\ufeff" + `{"vhosts":[{"name":"é🐇"}]}`
	littleEndian, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(file)))
	bigEndian, _ := binary.Append(nil, binary.BigEndian, utf16.Encode([]rune(file)))
	for _, content := range []string{file, string(littleEndian), string(bigEndian)} {
		writes, _ := apply(t, Import{}, content)
		if !reflect.DeepEqual(writes, [][]meta.Object{{meta.VHost{Name: "é🐇"}}}) {
			t.Errorf("%q gives %+v", content, writes)
		}
	}
}

func TestItemsThatCannotApplyAreSkipped(t *testing.T) {
	for _, test := range []struct{ vhost, file, name, reason string }{
		{file: `{"queues":[{"vhost":"v","name":"amq.q"}]}`, name: "amq.q", reason: "reserved"},
		{file: `{"users":[{"name":"u","password_hash":"!"}]}`, name: "u", reason: "not base64"},
		{file: `{"users":[{"name":"u","password":"p","password_hash":"AQI="}]}`, name: "u", reason: "not both"},
		{file: `{"queues":[],"exchange":[{}],"tags":["a"],"empty":[]}`, name: "exchange", reason: "no such section"},
		{vhost: "v", file: `{"users":[{"name":"u"}]}`, name: "u", reason: "not part of one vhost"},
	} {
		_, report := apply(t, Import{VHost: test.vhost}, test.file)
		if report.Imported != 0 || len(report.Skipped) != 1 {
			t.Fatalf("%s: %+v", test.file, report)
		}
		if got := report.Skipped[0]; got.Name != test.name || !strings.Contains(got.Reason, test.reason) {
			t.Errorf("%s: %+v", test.file, got)
		}
	}
}

func TestPermissionsAreStoredBeforeTheParametersOfAnAuthor(t *testing.T) {
	const links = `{"parameters":[{"vhost":"v","component":"shovel","name":"s","value":1}]}`
	const access = `{"permissions":[{"user":"u","vhost":"v","configure":"","write":"","read":""}],"vhosts":[{"name":"v"}]}`
	writes, _ := apply(t, Import{Author: "u"}, links, access)
	want := [][]meta.Object{
		{meta.VHost{Name: "v"}, meta.Permission{User: "u", VHost: "v"}},
		{meta.Parameter{VHost: "v", Component: "shovel", Name: "s", Value: json.RawMessage("1"), Author: "u"}},
	}
	if !reflect.DeepEqual(writes, want) {
		t.Errorf("got %+v", writes)
	}
}

func TestUserKeepsWhatTheFileLeavesOut(t *testing.T) {
	user := meta.User{Name: "u", PasswordHash: []byte{1}, Algorithm: password.SHA512, Tags: []string{"old"}}
	writes, _ := apply(t, Import{User: func(string) meta.User { return user }}, `{"users":[{"name":"u","tags":["new"]}]}`)
	user.Tags = []string{"new"}
	if !reflect.DeepEqual(writes, [][]meta.Object{{user}}) {
		t.Errorf("got %+v", writes)
	}
}

func TestRefusalIsReportedWithoutPasswords(t *testing.T) {
	var in Import
	if err := in.Read([]byte(`{"vhosts":[{"name":"fine"},{"name":"amqp://u:secret@h"}]}`)); err != nil {
		t.Fatal(err)
	}
	got, err := in.Apply(func(...meta.Object) ([]error, error) {
		return []error{nil, errors.New("bad h?password=secret&a=1")}, nil
	})
	want := Report{Imported: 1, Skipped: []Skipped{{Kind: "vhost", Name: "amqp://h", Reason: "bad h?password=&a=1"}}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestOnlyAChosenClusterNameIsImported(t *testing.T) {
	for _, test := range []struct {
		name, header string
		imported     int
	}{
		{name: "shop", imported: 1},
		{name: "siltmq-aB3_x9@h"},
		{name: "siltmq-europe@mq", imported: 1},
		{name: "siltmq-europe@mq", header: `"product_name":"SiltMQ",`},
		{name: "siltmq-aB3_x9@h", header: `"cluster_name_is_chosen":true,`, imported: 1},
		{name: "siltmq-OwnOne@h", imported: 1},
	} {
		file := `{` + test.header + `"global_parameters":[{"name":"cluster_name","value":"` + test.name + `"}]}`
		if _, report := apply(t, Import{ClusterName: "siltmq-OwnOne@h"}, file); report.Imported != test.imported {
			t.Errorf("%s: %+v", file, report)
		}
	}
}
