package mgmt

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/forward"
	"github.com/siltmq/siltmq/internal/core/message"
	"github.com/siltmq/siltmq/internal/core/msgline"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/envelope"
)

const (
	// exportStall is how long a client may leave a page unread.
	exportStall = 5 * time.Minute
	// exportBuffer is how much is written at a time.
	exportBuffer = 64 << 10
)

// exporter answers one request for an export.
type exporter struct {
	*call
	export *broker.Export
	out    *bufio.Writer
	// details adds where each message was and came from. marks adds a line after each page, and another at the end.
	details, marks bool
}

// takeFlags removes switches from a query, and refuses any value but true and false.
func takeFlags(query url.Values, flags map[string]*bool) error {
	for name, set := range flags {
		value := query.Get(name)
		if query.Has(name) && value != "true" && value != "false" {
			return badRequest("%s must be true or false", name)
		}
		*set = value == "true"
		query.Del(name)
	}
	return nil
}

// parse reads a browse's query, without what makes pages or cuts bodies.
func (e *exporter) parse() (request broker.BrowseRequest, err error) {
	query, err := url.ParseQuery(e.URL.RawQuery)
	if err != nil {
		return request, badRequest("the query is not valid: %v", err)
	}
	if err := takeFlags(query, map[string]*bool{"details": &e.details, "marks": &e.marks}); err != nil {
		return request, err
	}
	for _, name := range []string{"offset", "cursor", "truncate", "encoding"} {
		if query.Has(name) {
			return request, badRequest("an export takes no '%s'", name)
		}
	}
	request, _, err = parseBrowse(query.Encode())
	if !query.Has("limit") {
		request.Limit = 0
	} else if err == nil && request.Limit == 0 {
		err = badRequest("limit must be at least 1; leave it out to export every message")
	}
	return request, err
}

func exportMessages(c *call, session *broker.Session) (any, error) {
	e := &exporter{call: c, out: bufio.NewWriterSize(deadlineWriter{to: c.response, stall: exportStall}, exportBuffer)}
	request, err := e.parse()
	if err != nil {
		return nil, err
	}
	e.export, err = session.StartExport(c.names["queue"], request)
	if err != nil {
		return nil, err
	}
	page, err := e.read()
	if err != nil { // this can still have a status
		e.export.End(false)
		return nil, err
	}
	c.response.Header().Set("Content-Type", "application/x-ndjson")
	err = e.stream(page)
	e.export.End(err == nil)
	return http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		if err != nil {
			_, _ = e.out.Write(msgline.AppendDamage(nil, msgline.CutOff+err.Error())) // the client may be gone
			_ = e.out.Flush()
			panic(http.ErrAbortHandler) // so that no HTTP client takes the answer for whole
		}
		if e.marks { // after the audit has the event
			_, _ = io.WriteString(c.response, msgline.EndMark)
		}
	}), nil
}

// read returns the next page, which stays paid for until the one after.
func (e *exporter) read() (broker.ExportPage, error) {
	if err := e.Context().Err(); err != nil {
		return broker.ExportPage{}, err
	}
	if err := e.chargeUpTo(forward.PageBytes + int64(e.server.broker.Limits().MaxMessageSize)); err != nil {
		return broker.ExportPage{}, err
	}
	page, err := e.export.Next()
	size := 0
	for i := range page.Messages {
		size += queue.Envelope(&page.Messages[i].Content).Size()
	}
	e.holdForClient(int64(size))
	return page, err
}

// holdForClient pays for a page as an unread answer, if there is room, so that no request waits
// for this client. It may be piping the page into an import, which would then wait for itself.
func (e *exporter) holdForClient(size int64) {
	answers := e.server.config.Memory.Answers
	switch {
	case size <= freeMemory:
		e.refund()
	case answers.TryCharge(size, answers.Limit()/2): // the rest is for AMQP clients
		e.refund()
		e.release = func() { answers.Release(size) }
	}
}

// stream writes a page and all that follow it.
func (e *exporter) stream(page broker.ExportPage) (err error) {
	for {
		e.write(page)
		if e.marks {
			_, _ = e.out.WriteString(msgline.PageMark)
		}
		if err := e.out.Flush(); err != nil || e.export.Done() {
			return err
		}
		page, err = e.read()
		if err != nil {
			return err
		}
	}
}

// write leaves any error for Flush to report.
func (e *exporter) write(page broker.ExportPage) {
	for i := range page.Messages {
		m := &page.Messages[i]
		line := msgline.Line{Exchange: m.Exchange, RoutingKey: m.RoutingKey, Properties: message.AMQP091(&m.Content), Body: m.Body}
		if e.details {
			origin := envelope.DecodeOrigin(m.Origin)
			line.Facts = msgline.Facts{
				VHost: e.names["vhost"], Queue: e.names["queue"], Redelivered: m.Redelivered,
				Arrived: origin.Arrived, User: origin.User, Connection: origin.Connection,
			}
		}
		if m.Left != nil {
			line.Extra, _ = json.Marshal(showLeft(m.Left)) // its times are in range
		}
		msgline.Write(e.out, &line)
	}
	if page.Damage != "" {
		_, _ = e.out.Write(msgline.AppendDamage(nil, page.Damage))
	}
}
