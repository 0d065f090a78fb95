package mgmt

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"mime"
	"mime/multipart"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/audit"
	"github.com/siltmq/siltmq/internal/core/definitions"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// MaxDefinitionsSize bounds one definitions file, in bytes.
const MaxDefinitionsSize = 64 << 20

func (s *Server) definitionRoutes() (routes []route) {
	for _, path := range []string{"/api/definitions", "/api/definitions/{vhost}", "/api/all-configuration"} {
		routes = append(routes, on("GET "+path, administrator, s.exportDefinitions), on("POST "+path, administrator, s.postDefinitions))
	}
	return append(routes,
		on("POST /api/import-preview", administrator, s.previewImport),
		on("POST /api/import-preview/{vhost}", administrator, s.previewImport),
	)
}

// DefinitionsFile is the content of a file, and the name to call it by.
type DefinitionsFile struct {
	Name    string
	Content []byte
}

// Import applies files as one, so they may refer to each other. If any is
// malformed, nothing changes. What cannot be applied is logged and skipped.
func Import(b *broker.Broker, log *slog.Logger, files ...DefinitionsFile) error {
	in := newImport(b)
	for _, file := range files {
		if err := in.Read(file.Content); err != nil {
			return fmt.Errorf("%s: %w", file.Name, err)
		}
	}
	_, err := applyImport(in, b, audit.Broker, log)
	return err
}

func (s *Server) postDefinitions(c *call) (any, error) {
	in, err := s.readImport(c)
	if err != nil {
		return nil, err
	}
	return applyImport(in, s.broker, c.actor(), s.log)
}

func (s *Server) readImport(c *call) (*definitions.Import, error) {
	body, err := c.body(MaxDefinitionsSize, nestedWeight)
	if err != nil {
		return nil, err
	}
	if kind, params, _ := mime.ParseMediaType(c.Header.Get("Content-Type")); kind == "multipart/form-data" {
		body, err = uploadedFile(multipart.NewReader(bytes.NewReader(body), params["boundary"]))
		if err != nil {
			return nil, badRequest("cannot read the upload: %v", err)
		}
	}
	in := newImport(s.broker)
	in.VHost = c.names["vhost"]
	in.Author = c.user.Name
	if err := in.Read(body); err != nil {
		return nil, badRequest("%v", err)
	}
	return in, nil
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

// newImport returns an import that builds on what b has.
func newImport(b *broker.Broker) *definitions.Import {
	return &definitions.Import{
		ClusterName: b.ClusterName(),
		User: func(name string) (user meta.User) {
			b.View(func(s *meta.State) { user, _ = s.User(name) })
			return user
		},
	}
}

func applyImport(in *definitions.Import, b *broker.Broker, by audit.Actor, log *slog.Logger) (definitions.Report, error) {
	report, err := in.Apply(b.EditAs(by).Define)
	if err != nil {
		return report, err
	}
	for _, item := range report.Skipped {
		log.Warn("skipped a definition", "kind", item.Kind, "vhost", item.VHost, "name", item.Name, "reason", item.Reason)
	}
	log.Info("imported definitions", "imported", report.Imported, "skipped", len(report.Skipped))
	return report, nil
}

func (s *Server) exportDefinitions(c *call) (any, error) {
	if err := c.chargeUpTo(view(c, definitions.ExportMemory)); err != nil {
		return nil, err
	}
	snapshot := view(c, func(state *meta.State) definitions.Snapshot {
		if vhost, named := c.names["vhost"]; named {
			return definitions.ExportVHost(state, s.config.Version, vhost)
		}
		return definitions.Export(state, s.config.Version)
	})
	if name := c.URL.Query().Get("download"); name != "" {
		c.response.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	}
	return snapshot.File(), nil
}
