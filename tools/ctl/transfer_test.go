package ctl

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"

	"github.com/siltmq/siltmq/internal/core/msgline"
)

func TestLinesAreReadAsEditorsAndShellsSaveThem(t *testing.T) {
	const plain = "{\"a\":\"é😀\"}\n\n{\"b\":2}\n"
	windows := strings.ReplaceAll(plain, "\n", "\r\n")
	inUTF16 := func(order unicode.Endianness) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(windows)
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	for _, saved := range []string{
		plain, windows, strings.TrimSpace(plain), "\ufeff" + plain, strings.ReplaceAll(plain, "{", "\ufeff{"), inUTF16(unicode.LittleEndian), inUTF16(unicode.BigEndian),
	} {
		r := newLineReader(iotest.OneByteReader(strings.NewReader(saved)), 100)
		if batch, count, err := r.next(10); string(batch) != plain || count != 3 || err != nil {
			t.Errorf("%q gave %q, %d lines, %v", saved, batch, count, err)
		}
		if _, count, err := r.next(10); count != 0 || err != nil {
			t.Errorf("%q ended with %d lines, %v", saved, count, err)
		}
	}
	if batch, _, _ := newLineReader(strings.NewReader("\ufeffcaf\xe9\n"), 100).next(1); string(batch) != "caf\xe9\n" {
		t.Errorf("a byte that is not UTF-8 must reach the broker's check, and became %q", batch)
	}
}

// endless is a line that never ends.
type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, bytes.Repeat([]byte("x"), len(p))), nil }

func TestEndlessLineIsRefusedAfterTheLinesBeforeIt(t *testing.T) {
	r := newLineReader(io.MultiReader(strings.NewReader("{}\n"), endless{}), 100_000)
	if batch, _, err := r.next(10); string(batch) != "{}\n" || err != nil {
		t.Fatalf("got %.20q, %v", batch, err)
	}
	if _, _, err := r.next(10); err == nil || !strings.Contains(err.Error(), "longer than 100000 bytes") {
		t.Fatalf("got %v", err)
	}
}

func TestUnfinishedExportNeverEndsWithAWholeLine(t *testing.T) {
	for _, size := range []int{16, 63, 64, 241, 4095, 4096, 4097, 9000} {
		var out bytes.Buffer
		w := unfinishedWriter{to: &out}
		line := "{" + strings.Repeat("x", size-3) + "}\n"
		count := 3*atomicWrite/size + 2
		for range count {
			w.add([]byte(line))
			if text := out.String(); strings.HasSuffix(text, "\n") || strings.HasSuffix(text, "}") {
				t.Fatalf("lines of %d bytes: %d bytes look whole", size, len(text))
			}
		}
		if err := w.finish(nil); err != nil || out.String() != strings.Repeat(line, count) {
			t.Errorf("lines of %d bytes came out as %d bytes (%v)", size, out.Len(), err)
		}
	}
}

func TestExportWithoutItsLastMarkIsCutOff(t *testing.T) {
	const line = `{"body":""}` + "\n"
	for answer, whole := range map[string]bool{line + msgline.EndMark: true, line + msgline.PageMark: false, line: false, "": false} {
		d := download{call: &call{Program: &Program{Err: io.Discard}}}
		if err := d.copyLines(&unfinishedWriter{to: io.Discard}, strings.NewReader(answer)); (err == nil) != whole {
			t.Errorf("%q: %v", answer, err)
		}
	}
}
