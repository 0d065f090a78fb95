package node

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/siltmq/siltmq/broker/mgmt"
)

// importDefinitions applies the configured file, or a directory's .json files.
func (n *node) importDefinitions() error {
	if n.config.DefinitionsFile == "" {
		return nil
	}
	paths, err := definitionsPaths(n.config.DefinitionsFile)
	if err != nil {
		return err
	}
	files := make([]mgmt.DefinitionsFile, len(paths))
	for i, path := range paths {
		files[i].Name = path
		files[i].Content, err = readDefinitions(path)
		if err != nil {
			return err
		}
	}
	if err := mgmt.Import(n.broker, n.log, files...); err != nil {
		return err
	}
	if n.isBlank() {
		n.log.Warn("the definitions have no user and no vhost, and the default ones are not made when definitions are loaded")
	}
	return nil
}

func definitionsPaths(path string) (paths []string, err error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, err
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		// Editors and mounted volumes keep files of their own under hidden names.
		name := entry.Name()
		hidden := strings.HasPrefix(name, ".")
		if strings.EqualFold(filepath.Ext(name), ".json") && !hidden && !entry.IsDir() {
			paths = append(paths, filepath.Join(path, name))
		}
	}
	if err == nil && paths == nil {
		err = fmt.Errorf("%s has no .json file", path)
	}
	return paths, err
}

func readDefinitions(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	content, err := io.ReadAll(io.LimitReader(f, mgmt.MaxDefinitionsSize+1))
	if len(content) > mgmt.MaxDefinitionsSize {
		return nil, fmt.Errorf("%s is larger than %d bytes; split it into a directory of files", path, mgmt.MaxDefinitionsSize)
	}
	return content, err
}
