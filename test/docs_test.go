package test

import (
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var (
	codeBlock   = regexp.MustCompile("(?ms)^```.*?^```")
	codeSpan    = regexp.MustCompile("`[^`\n]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.+)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

// prose returns a page without its code blocks.
func prose(files fs.FS, page string) (string, error) {
	text, err := fs.ReadFile(files, page)
	return codeBlock.ReplaceAllString(string(text), ""), err
}

// hasAnchor names headings as GitHub does.
func hasAnchor(text, anchor string) bool {
	return slices.ContainsFunc(heading.FindAllStringSubmatch(text, -1), func(h []string) bool {
		return anchor == strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-")
	})
}

// followLinks returns the files that a page links to, and its links that lead nowhere.
func followLinks(t *testing.T, files fs.FS, page string) (reached, broken []string) {
	t.Helper()
	text, err := prose(files, page)
	if err != nil {
		t.Fatal(err)
	}
	for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(text, ""), -1) {
		if strings.Contains(match[1], "://") {
			continue
		}
		name, anchor, _ := strings.Cut(match[1], "#")
		target := page
		if name != "" {
			target = path.Join(path.Dir(page), name)
		}
		if there, err := prose(files, target); err != nil || anchor != "" && !hasAnchor(there, anchor) {
			broken = append(broken, match[1])
		} else {
			reached = append(reached, target)
		}
	}
	return reached, broken
}

// allPages returns the pages at the top of the repository, and those at any depth under docs.
func allPages(t *testing.T, files fs.FS) []string {
	t.Helper()
	pages, err := fs.Glob(files, "*.md")
	if err != nil {
		t.Fatal(err)
	}
	err = fs.WalkDir(files, "docs", func(name string, _ fs.DirEntry, err error) error {
		if path.Ext(name) == ".md" {
			pages = append(pages, name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return pages
}

// indexOf returns the page that must list this one: its folder's README, or else the repository's.
func indexOf(page string, pages []string) string {
	beside := path.Join(path.Dir(page), "README.md")
	if page != beside && slices.Contains(pages, beside) {
		return beside
	}
	return "README.md"
}

// unlistedPages returns the pages that their index does not link to.
func unlistedPages(t *testing.T, files fs.FS) []string {
	t.Helper()
	var unlisted []string
	pages := allPages(t, files)
	for _, page := range pages {
		index := indexOf(page, pages)
		listed, _ := followLinks(t, files, index)
		if page != index && !slices.Contains(listed, page) {
			unlisted = append(unlisted, page)
		}
	}
	return unlisted
}

func TestEveryPageIsListedAndItsLinksWork(t *testing.T) {
	for _, page := range unlistedPages(t, repository) {
		t.Errorf("%s is listed neither in its folder's README nor, if there is none, in the repository's", page)
	}
	for _, page := range allPages(t, repository) {
		if _, broken := followLinks(t, repository, page); len(broken) > 0 {
			t.Errorf("%s has broken links: %q", page, broken)
		}
	}
}

func TestUnlistedPagesAreFoundInAnyFolder(t *testing.T) {
	unlisted := unlistedPages(t, fstest.MapFS{
		"README.md":             {Data: []byte("[1](docs/guide/a.md) [2](docs/format/README.md)")},
		"docs/format/README.md": {Data: []byte("[3](a.md)")},
		"docs/format/a.md":      {},
		"docs/format/b.md":      {},
		"docs/guide/a.md":       {},
		"docs/new/deep/a.md":    {},
	})
	if want := []string{"docs/format/b.md", "docs/new/deep/a.md"}; !slices.Equal(unlisted, want) {
		t.Errorf("unlisted pages: %q, want %q", unlisted, want)
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	_, broken := followLinks(t, fstest.MapFS{
		"docs/a.md": {Data: []byte("# A\n[1](#a) [2](../b.md#memberjson-file) [3](b.md) [4](../b.md#comment) `[5](code)`")},
		"b.md":      {Data: []byte("## `member.json` file\n```\n# comment\n```\n")},
	}, "docs/a.md")
	if want := []string{"b.md", "../b.md#comment"}; !slices.Equal(broken, want) {
		t.Errorf("broken links: %q, want %q", broken, want)
	}
}
