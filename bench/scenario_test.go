package bench

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"
)

func fileWith(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "s.conf")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestScenarioFileAsPeopleSaveIt(t *testing.T) {
	const text = "# for all\nduration = 2s\n\n[café noir]\nsize = 4KiB\nconfirm-window = 10\nfanout = true\n[b]\nqueue = a#b\n"
	first := Scenario{Name: "café noir", Config: Defaults(), Warmup: time.Second, Repeats: 3}
	first.Config.Duration = 2 * time.Second
	second := first
	first.Config.Size, first.Config.ConfirmWindow, first.Config.Fanout = 4096, 10, true
	second.Name, second.Config.Queue = "b", "a#b"
	wide, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+text)))
	for name, variant := range map[string]string{
		"plain":    text,
		"Windows":  "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
		"old Mac":  strings.TrimSpace(strings.ReplaceAll(text, "\n", "\r")),
		"UTF-16":   string(wide),
		"comments": strings.ReplaceAll(text, "\n", "\t; why\n  "),
		"typed": strings.NewReplacer("confirm-window = 10", "Confirm_Window=010", "true", "Yes", "4KiB", "\u00a04 kib",
			"a#b", "“a#b”", "2s", `"2 s"`).Replace(text),
	} {
		if got, err := Scenarios(fileWith(t, variant)); err != nil || !slices.Equal(got, []Scenario{first, second}) {
			t.Errorf("%s: got %#v, %v", name, got, err)
		}
	}
}

func TestScenarioFileErrorsNameLineAndCause(t *testing.T) {
	for text, want := range map[string]string{
		"[a]\r\nsiez = 1":               `s.conf:2: unknown key "siez"`,
		"[a]\n\nsize = 3":               "s.conf:3: size must be from 16",
		"[a]\nrate = 10,000":            "s.conf:2: rate must be a whole number",
		"[a]\nsize = 1.024":             "s.conf:2: size must be a size",
		"[a]\nduration = 5":             "s.conf:2: duration must be a time",
		"[a]\nfanout = maybe":           "s.conf:2: fanout must be true or false",
		"driver = pika\n[a]":            "s.conf:1: driver must be codec or amqp091",
		"[a]\nbody =":                   "s.conf:2: body has no value",
		"[a]\nqueue = # none":           "s.conf:2: queue has no value",
		"[a]\nrepeats = 0":              "s.conf:2: repeats must be from 1",
		"[a]\nqueue = \"q":              "s.conf:2: the value of queue has no closing quote",
		"[a]\nsize=16\nsize=17":         "s.conf:3: size is already set on line 2",
		"[a]\n[a]":                      `s.conf:2: scenario "a" is already on line 1`,
		"\n[a]\nkind = stragglers":      `s.conf:2: scenario "a": the kind stragglers needs a rate`,
		"[a]\namqp://u:secret=x@host":   "s.conf:2: expected",
		"[a]\nurl = amqp://u:secret@h/": `s.conf:2: unknown key "url"`,
		"[caf\xe9]":                     "s.conf:1: the file is not UTF-8",
		"\ufeff[caf\xe9]":               "s.conf:1: the file is not UTF-8",
		"size = 16":                     "has no scenario",
	} {
		if _, err := Scenarios(fileWith(t, text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
