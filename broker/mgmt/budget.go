package mgmt

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/siltmq/siltmq/internal/base/budget"
)

// A request pays for a large body or answer before it holds that, out of a budget
// that all requests share. For example, a definitions file of 10 MiB is charged
// 80 MiB before its first byte is read, and is refunded once it is answered.

const (
	// freeMemory is what a request may take without being charged, so that logins
	// and everyday commands never wait behind a large one.
	freeMemory = 256 << 10
	// memoryTimeout is how long a request waits for memory that others hold.
	memoryTimeout = 10 * time.Second
)

// How many bytes of memory a byte of a request's body takes while it is worked on.
const (
	// A message or a list of sums is held as text, as a string, and as bytes.
	flatWeight = 3
	// Definitions become many small objects and maps.
	nestedWeight = 8
)

// charge waits until the request may take n bytes of memory, and keeps them
// until it is answered or refund is called. It replaces any earlier charge.
func (c *call) charge(n int64) error {
	c.refund()
	if n <= freeMemory {
		return nil
	}
	ctx, cancel := context.WithTimeout(c.Context(), memoryTimeout)
	defer cancel()
	requests := c.server.config.Memory.Requests
	release, err := requests.Admit(ctx, n)
	if _, tooLarge := errors.AsType[*budget.TooLargeError](err); tooLarge {
		return payloadTooLarge("The request is too large for this node: " + err.Error())
	} else if err != nil {
		return &failure{
			status: http.StatusServiceUnavailable,
			Code:   "busy",
			Reason: fmt.Sprintf("Other requests hold the %d bytes of memory that are set aside for them; try again", requests.Limit()),
		}
	}
	c.release = release
	return nil
}

// chargeUpTo is charge for an estimate, which is no reason to refuse a request.
func (c *call) chargeUpTo(n int64) error {
	return c.charge(min(n, c.server.config.Memory.Requests.Largest()))
}

func (c *call) refund() {
	if c.release != nil {
		c.release()
		c.release = nil
	}
}

// body reads at most limit bytes, once it has paid for weight times as many.
func (c *call) body(limit, weight int64) ([]byte, error) {
	if c.ContentLength < 0 {
		return c.bodyOfUnknownSize(limit, weight)
	}
	if c.ContentLength > limit {
		return nil, bodyTooLarge(limit)
	}
	if err := c.charge(c.ContentLength * weight); err != nil {
		_, _ = io.Copy(io.Discard, c.Body) // or the client gets a reset, and not the reason
		return nil, err
	}
	body := make([]byte, c.ContentLength)
	_, err := io.ReadFull(c.Body, body)
	return body, unreadable(err)
}

// bodyOfUnknownSize pays for the most that may come, unless the body ends while it is still free.
func (c *call) bodyOfUnknownSize(limit, weight int64) ([]byte, error) {
	limit = min(limit, c.server.config.Memory.Requests.Largest()/weight)
	from := http.MaxBytesReader(c.response, c.Body, limit)
	free := freeMemory / weight
	start, err := io.ReadAll(io.LimitReader(from, free))
	if err != nil || int64(len(start)) < free {
		return start, unreadable(err)
	}
	if err := c.charge(limit * weight); err != nil {
		return nil, err
	}
	body, err := io.ReadAll(io.MultiReader(bytes.NewReader(start), from))
	return body, unreadable(err)
}

func unreadable(err error) error {
	if over, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return bodyTooLarge(over.Limit)
	} else if err != nil {
		return badRequest("cannot read the request's body: %v", err)
	}
	return nil
}

func bodyTooLarge(limit int64) error {
	return payloadTooLarge(fmt.Sprintf("The request's body is larger than %d bytes", limit))
}

func payloadTooLarge(reason string) error {
	return &failure{status: http.StatusRequestEntityTooLarge, Code: "payload_too_large", Reason: reason}
}
