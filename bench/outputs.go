package bench

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
)

// Outputs names the files to save results in. An empty name saves none.
type Outputs struct {
	JSON, CSV, Markdown, HTML string
	// Histograms is a directory for HdrHistogram logs and percentile files.
	Histograms string
}

type outputFile struct {
	path  string
	write func(io.Writer, Results) error
}

func (o Outputs) files() (files []outputFile) {
	for _, f := range []outputFile{
		{path: o.JSON, write: writeResultsJSON},
		{path: o.CSV, write: writeResultsCSV},
		{path: o.Markdown, write: writeMarkdown},
		{path: o.HTML, write: WriteHTML},
	} {
		if f.path != "" {
			files = append(files, f)
		}
	}
	return files
}

// Check finds out before a long run that Save would fail. It changes no file.
func (o Outputs) Check() error {
	seen := map[string]bool{}
	for _, f := range o.files() {
		if seen[filepath.Clean(f.path)] {
			return fmt.Errorf("%q is named for two kinds of output", f.path)
		}
		seen[filepath.Clean(f.path)] = true
		_, statErr := os.Lstat(f.path)
		file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE, 0o666)
		if err == nil {
			err = file.Close()
		}
		if err == nil && errors.Is(statErr, fs.ErrNotExist) {
			err = os.Remove(f.path)
		}
		if err != nil {
			return fmt.Errorf("cannot save results: %w", err)
		}
	}
	if o.Histograms == "" {
		return nil
	}
	return os.MkdirAll(o.Histograms, 0o777)
}

// Save writes every file that it can. Only Results from Measure have histograms.
func (o Outputs) Save(r Results) error {
	var failures []error
	for _, f := range o.files() {
		var content bytes.Buffer
		err := f.write(&content, r)
		if err == nil {
			err = os.WriteFile(f.path, content.Bytes(), 0o666)
		}
		failures = append(failures, err)
	}
	if o.Histograms != "" {
		failures = append(failures, saveHistograms(o.Histograms, r))
	}
	if err := errors.Join(failures...); err != nil {
		return fmt.Errorf("cannot save results: %w", err)
	}
	return nil
}

var unsafeInFileName = regexp.MustCompile(`[^A-Za-z0-9.-]+`)

func saveHistograms(dir string, r Results) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	for i, m := range r.Measurements {
		if len(m.intervals) == 0 {
			continue
		}
		// The number keeps apart names that differ only in unsafe characters.
		name := fmt.Sprintf("%02d", i+1)
		for _, part := range []string{m.Scenario, m.Broker, m.Driver, m.Durability} {
			name += fmt.Sprintf("_%.50s", unsafeInFileName.ReplaceAllString(part, "-"))
		}
		files := map[string][]byte{".hlog": intervalLog(r.Started, m.intervals)}
		for kind, h := range m.latencies {
			if h.TotalCount() > 0 {
				var text bytes.Buffer
				_, _ = h.PercentilesPrint(&text, 5, 1000) // to memory
				files["_"+latencyTags[kind]+".hgrm"] = text.Bytes()
			}
		}
		for suffix, content := range files {
			if err := os.WriteFile(filepath.Join(dir, name+suffix), content, 0o666); err != nil {
				return err
			}
		}
	}
	return nil
}
