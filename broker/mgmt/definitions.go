package mgmt

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"mime"
	"mime/multipart"
	"regexp"
	"slices"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// MaxDefinitionsSize bounds one definitions file, in bytes.
const MaxDefinitionsSize = 64 << 20

func (s *Server) definitionRoutes() (routes []route) {
	for _, path := range []string{"/api/definitions", "/api/definitions/{vhost}", "/api/all-configuration"} {
		routes = append(routes, on("GET "+path, administrator, s.exportDefinitions), on("POST "+path, administrator, s.postDefinitions))
	}
	return routes
}

// DefinitionsFile is the content of a file, and the name to call it by.
type DefinitionsFile struct {
	Name    string
	Content []byte
}

// Import applies files as one, so they may refer to each other. If any is
// malformed, nothing changes. What cannot be applied is logged and skipped.
func Import(b *broker.Broker, log *slog.Logger, files ...DefinitionsFile) error {
	in := importer{broker: b}
	for _, file := range files {
		if err := in.read(file.Content); err != nil {
			return fmt.Errorf("%s: %w", file.Name, err)
		}
	}
	_, err := in.apply(log)
	return err
}

func (s *Server) postDefinitions(c *call) (any, error) {
	body, err := c.body(MaxDefinitionsSize, nestedWeight)
	if err != nil {
		return nil, err
	}
	if kind, params, _ := mime.ParseMediaType(c.Header.Get("Content-Type")); kind == "multipart/form-data" {
		if body, err = uploadedFile(multipart.NewReader(bytes.NewReader(body), params["boundary"])); err != nil {
			return nil, badRequest("cannot read the upload: %v", err)
		}
	}
	in := importer{broker: s.broker, into: c.names["vhost"], author: c.user.Name}
	if err := in.read(body); err != nil {
		return nil, badRequest("%v", err)
	}
	return in.apply(s.log)
}

func uploadedFile(form *multipart.Reader) ([]byte, error) {
	for {
		part, err := form.NextPart()
		if errors.Is(err, io.EOF) {
			return nil, errors.New("the form has no field named 'file'")
		} else if err != nil {
			return nil, err
		}
		if part.FormName() == "file" {
			return io.ReadAll(part)
		}
	}
}

// importer gathers the items of definitions files, and then applies them.
type importer struct {
	broker *broker.Broker
	// into, unless empty, is the vhost that takes every item.
	into string
	// author is the user whose permissions imported links run with.
	author string
	// header is that of the file being read.
	header fileHeader
	items  []importItem
}

type importItem struct {
	Kind  string `json:"kind"`
	VHost string `json:"vhost"`
	Name  string `json:"name"`
	// Reason says why it is skipped.
	Reason string `json:"reason"`

	object meta.Object
	// rank puts it after what it refers to.
	rank int
}

type importReport struct {
	Imported int          `json:"imported"`
	Skipped  []importItem `json:"skipped"`
}

var uriCredentials = regexp.MustCompile(`(://)\S*@|(password=)[^&\s]*`)

// define is one write, or two where the author's permissions must stand before
// the parameters that are checked against them.
func (in *importer) define(objects []meta.Object) ([]error, error) {
	at := slices.IndexFunc(objects, func(o meta.Object) bool {
		p, ok := o.(meta.Parameter)
		return ok && p.Author != ""
	})
	if at <= 0 {
		return in.broker.Define(objects...)
	}
	first, err := in.broker.Define(objects[:at]...)
	if err != nil {
		return nil, err
	}
	rest, err := in.broker.Define(objects[at:]...)
	return append(first, rest...), err
}

func (in *importer) apply(log *slog.Logger) (importReport, error) {
	slices.SortStableFunc(in.items, func(a, b importItem) int { return cmp.Compare(a.rank, b.rank) })
	var objects []meta.Object
	for _, item := range in.items {
		if item.Reason == "" {
			objects = append(objects, item.object)
		}
	}
	report := importReport{Skipped: []importItem{}}
	refusals, err := in.define(objects)
	if err != nil {
		return report, err
	}
	for _, item := range in.items {
		if item.Reason == "" {
			refusal := refusals[0]
			refusals = refusals[1:]
			if refusal == nil {
				report.Imported++
				continue
			}
			item.Reason = refusal.Error()
		}
		item.Name = uriCredentials.ReplaceAllString(item.Name, "$1$2")
		item.Reason = uriCredentials.ReplaceAllString(item.Reason, "$1$2")
		log.Warn("skipped a definition", "kind", item.Kind, "vhost", item.VHost, "name", item.Name, "reason", item.Reason)
		report.Skipped = append(report.Skipped, item)
	}
	log.Info("imported definitions", "imported", report.Imported, "skipped", len(report.Skipped))
	return report, nil
}
