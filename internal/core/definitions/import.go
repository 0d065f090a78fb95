package definitions

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/siltmq/siltmq/internal/core/meta"
)

// Import gathers the items of one or more files, and then applies them as one,
// so the files may refer to each other. The zero value imports into a blank broker.
type Import struct {
	// VHost, unless empty, takes every item, whichever vhost the item names.
	VHost string
	// Author is the user whose permissions imported links run with.
	Author string
	// ClusterName is the present name of the importing cluster.
	ClusterName string
	// User, if set, returns the user of a name as it stands, or else the zero
	// User. What a file leaves out of a user stays as it was.
	User func(name string) meta.User

	// header is that of the file being read.
	header fileHeader
	items  []item
}

// item is one entry of a file. It is to be applied unless it has a Reason.
type item struct {
	Skipped
	object meta.Object
	// rank is the index of its section, and so puts it after what it refers to.
	rank int
}

// Skipped names an item that was not applied, and says why.
type Skipped struct {
	Kind   string `json:"kind"`
	VHost  string `json:"vhost"`
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// Report is the outcome of an import.
type Report struct {
	Imported int       `json:"imported"`
	Skipped  []Skipped `json:"skipped"`
}

// fileHeader is what a file says about itself.
type fileHeader struct {
	// version is that of the RabbitMQ which wrote the file.
	version      string
	product      string
	nameIsChosen bool
}

// readHeader passes over values of the wrong type, since all are only hints.
func readHeader(members []member) (h fileHeader) {
	for _, m := range members {
		switch m.key {
		case "rabbit_version", "rabbitmq_version":
			_ = json.Unmarshal(m.text(), &h.version)
		case "product_name":
			_ = json.Unmarshal(m.text(), &h.product)
		case chosenNameKey:
			_ = json.Unmarshal(m.text(), &h.nameIsChosen)
		}
	}
	return h
}

// Read adds a file's items, or says where it is malformed. After an error the
// Import must not be applied.
func (in *Import) Read(content []byte) error {
	file, err := parseDocument(content)
	if err != nil {
		return err
	}
	members := file.members()
	in.header = readHeader(members)
	recognised := len(members) == 0 || in.header.version != ""
	for _, m := range members {
		rank := slices.IndexFunc(sections, func(s section) bool { return s.key == m.key })
		if rank >= 0 {
			recognised = true
			if err := in.readSection(rank, m.document); err != nil {
				return err
			}
		} else if looksLikeSection(m) {
			in.add("section", "", m.key, nil, errors.New("definitions have no such section"))
		}
	}
	if !recognised {
		return file.faultAt(0, "these are not definitions: there is no section such as 'queues' or 'users'")
	}
	return nil
}

// looksLikeSection reports whether m holds items that someone meant to import.
func looksLikeSection(m member) bool {
	describesVHost := m.key == "limits" || m.key == "tags" // in one vhost's export
	return !describesVHost && m.text()[0] == '[' && len(m.members()) > 0
}

func (in *Import) readSection(rank int, list document) error {
	s := &sections[rank]
	if string(list.text()) == "null" {
		return nil
	}
	if list.text()[0] != '[' {
		return list.faultAt(0, "'%s' must be an array", s.key)
	}
	for i, element := range list.members() {
		first := len(in.items)
		if err := s.read(in, element.text()); err != nil {
			if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
				err = fmt.Errorf("'%s' cannot be a JSON %s", FieldName(wrong), wrong.Value)
			}
			return element.faultAt(0, "%s[%d]: %v", s.key, i, err)
		}
		for j := first; j < len(in.items); j++ {
			it := &in.items[j]
			it.rank = rank
			if in.VHost != "" && !s.inVHost {
				it.Reason = "it is not part of one vhost; import the file without naming a vhost"
			}
		}
	}
	return nil
}

// Define stores objects in order, in one write. It returns a refusal or nil for
// each, or an error if none was stored.
type Define func(objects ...meta.Object) (refusals []error, err error)

// Apply hands the objects that were read to define, and reports on every item.
func (in *Import) Apply(define Define) (Report, error) {
	slices.SortStableFunc(in.items, func(a, b item) int { return cmp.Compare(a.rank, b.rank) })
	var objects []meta.Object
	for _, it := range in.items {
		if it.Reason == "" {
			objects = append(objects, it.object)
		}
	}
	report := Report{Skipped: []Skipped{}}
	refusals, err := defineInStages(define, objects)
	if err != nil {
		return report, err
	}
	for _, it := range in.items {
		if it.Reason == "" {
			refusal := refusals[0]
			refusals = refusals[1:]
			if refusal == nil {
				report.Imported++
				continue
			}
			it.Reason = refusal.Error()
		}
		it.Name = withoutCredentials(it.Name)
		it.Reason = withoutCredentials(it.Reason)
		report.Skipped = append(report.Skipped, it.Skipped)
	}
	return report, nil
}

// defineInStages makes one write, or two if a parameter has an author. Such a
// parameter is checked against the author's permissions, which the same files
// may grant, so those must be stored first.
func defineInStages(define Define, objects []meta.Object) ([]error, error) {
	at := slices.IndexFunc(objects, func(o meta.Object) bool {
		p, ok := o.(meta.Parameter)
		return ok && p.Author != ""
	})
	if at <= 0 {
		return define(objects...)
	}
	first, err := define(objects[:at]...)
	if err != nil {
		return nil, err
	}
	rest, err := define(objects[at:]...)
	return append(first, rest...), err
}

var uriCredentials = regexp.MustCompile(`(://)\S*@|(password=)[^&\s]*`)

func withoutCredentials(text string) string { return uriCredentials.ReplaceAllString(text, "$1$2") }
