package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
)

const maxResultsFile = 256 << 20

// ReadResults reads the JSON that Outputs saved.
func ReadResults(path string) (r Results, err error) {
	text, err := readText(path, maxResultsFile)
	if err != nil {
		return r, err
	}
	err = json.Unmarshal([]byte(text), &r)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return r, fmt.Errorf("%s:%d: not JSON: %w", path, 1+strings.Count(text[:syntax.Offset], "\n"), err)
	}
	switch {
	case r.Version > resultsVersion: // even if other fields did not decode
		return r, fmt.Errorf("%s is in version %d of the format, and this program reads %d", path, r.Version, resultsVersion)
	case err != nil:
		return r, fmt.Errorf("%s does not hold results of siltmq bench: %w", path, err)
	case r.Version < 1 || len(r.Measurements) == 0:
		return r, fmt.Errorf("%s does not hold results of siltmq bench", path)
	}
	return r, nil
}

func writeResultsJSON(w io.Writer, r Results) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", " ")
	return encoder.Encode(r)
}
