package ctl

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/siltmq/siltmq/internal/core/msgline"
)

// lineReader reads an import's input as UTF-8, in batches of lines that each end in a plain newline.
type lineReader struct {
	in *bufio.Reader
	// longest is the most bytes in a line.
	longest int
	// lastSize is about that of the last batch.
	lastSize int
	// err is why no more can be read.
	err error
}

func newLineReader(from io.Reader, longest int) *lineReader {
	in := bufio.NewReaderSize(from, 64<<10)
	// UTF-8 goes round the decoder, which would replace invalid bytes in silence.
	if start, _ := in.Peek(2); string(start) == "\xff\xfe" || string(start) == "\xfe\xff" { // an error comes again
		in = bufio.NewReaderSize(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), in.Size())
	}
	return &lineReader{in: in, longest: longest}
}

// next returns a batch of at most so many lines, or none at the end. An error comes after the lines before it.
func (r *lineReader) next(most int) (batch []byte, count int, err error) {
	batch = make([]byte, 0, r.lastSize) // the HTTP client may still hold the last one
	for count < min(most, msgline.BatchLines) && len(batch) < msgline.BatchBytes && r.err == nil {
		var longer []byte
		longer, r.err = r.appendLine(batch)
		if r.err == nil {
			batch = longer
			count++
		}
	}
	if count == 0 && !errors.Is(r.err, io.EOF) {
		return nil, 0, r.err
	}
	r.lastSize = min(len(batch), msgline.BatchBytes)
	return batch, count, nil
}

func (r *lineReader) appendLine(batch []byte) ([]byte, error) {
	start := len(batch)
	for {
		piece, err := r.in.ReadSlice('\n')
		if len(batch)-start+len(piece) > r.longest {
			return nil, fmt.Errorf("it is longer than %d bytes, the most that a message of the broker's max-message-size can take", r.longest)
		}
		batch = append(batch, piece...)
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		if lacksNewline := errors.Is(err, io.EOF) && len(batch) > start; err != nil && !lacksNewline {
			return nil, err
		}
		// Any line may have a byte order mark, since files are joined with cat.
		line := bytes.TrimPrefix(bytes.TrimRight(batch[start:], "\r\n"), []byte("\ufeff"))
		batch = append(batch[:start], line...)
		return append(batch, '\n'), nil
	}
}

// firstLines returns the start of a batch.
func firstLines(batch []byte, count int) []byte {
	end := 0
	for range count {
		end += bytes.IndexByte(batch[end:], '\n') + 1
	}
	return batch[:end]
}
