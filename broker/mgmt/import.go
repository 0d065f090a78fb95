package mgmt

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/audit"
	"github.com/siltmq/siltmq/internal/core/msgline"
	"github.com/siltmq/siltmq/internal/core/queue"
)

const (
	// maxImportLines bounds a request, and so its answer.
	maxImportLines = 10_000
	// maxEscape is the most bytes that JSON takes for a byte of a body, as in \u0000.
	maxEscape = 6
	// lineAllowance is for all of a line but its body.
	lineAllowance = 8 << 20
)

var errNoQueue = errors.New("it names no queue")

// lineImport is one request to import messages. It reads and checks all its lines before it stores any.
type lineImport struct {
	*call
	dryRun, skipBad, continued bool
	// importers has one for each vhost, in a session of its own.
	importers map[string]*broker.Importer
	sessions  []*broker.Session
	// messages are those to store, and origins has the same order.
	messages []broker.Import
	origins  []importOrigin
	receipt  msgline.Receipt
}

// importOrigin says which line a message came from.
type importOrigin struct {
	line  int
	vhost string
	// before is the request's counts up to that line.
	before msgline.Counts
}

// importMessages answers with a receipt, even if it has stopped part of the way.
func importMessages(c *call) (any, error) {
	in := &lineImport{call: c, importers: map[string]*broker.Importer{}}
	defer func() {
		for _, session := range in.sessions {
			session.Close()
		}
	}()
	in.receipt.MaxLineBytes = maxEscape*c.server.broker.Limits().MaxMessageSize + lineAllowance
	if err := in.readRequest(); err != nil {
		return nil, err
	}
	r := &in.receipt
	if len(r.Bad) > 0 && !in.skipBad {
		r.Counts = msgline.Counts{}
		return in.stopped(http.StatusBadRequest, "bad_lines", fmt.Sprintf("line %d: %s", r.Bad[0].Line, r.Bad[0].Reason)), nil
	}
	if in.dryRun {
		return r, nil
	}
	if alarm := c.server.broker.Alarm(); alarm != nil && len(in.messages) > 0 {
		r.Counts = msgline.Counts{}
		return in.stopped(http.StatusServiceUnavailable, "blocked", "Publishers are blocked: the node is "+alarm.Reason()), nil
	}
	stored, doubtful, err := in.store()
	in.recordStored(stored, doubtful)
	if err == nil {
		return r, nil
	}
	r.Counts = in.origins[stored].before
	if doubtful > 0 {
		r.Doubtful = in.origins[stored+doubtful-1].line - r.Lines
	}
	if errors.Is(err, broker.ErrImportRefused) {
		return in.stopped(http.StatusConflict, "refused", err.Error()), nil
	}
	return in.stopped(http.StatusServiceUnavailable, "unavailable", err.Error()), nil
}

func (in *lineImport) stopped(status int, code, reason string) withStatus {
	in.receipt.Error = code
	in.receipt.Reason = reason
	return withStatus{status: status, body: &in.receipt}
}

func (in *lineImport) readRequest() error {
	query := in.URL.Query()
	if err := takeFlags(query, map[string]*bool{"dry_run": &in.dryRun, "skip_bad": &in.skipBad, "continued": &in.continued}); err != nil {
		return err
	}
	if len(query) > 0 {
		return badRequest("'%s' is not known; an import takes dry_run, skip_bad and continued", slices.Min(slices.Collect(maps.Keys(query))))
	}
	body, err := in.body(int64(in.receipt.MaxLineBytes)+msgline.BatchBytes+1, flatWeight)
	if err != nil {
		return err
	}
	if name, named := in.names["queue"]; named {
		importer, err := in.importer(in.names["vhost"])
		if err != nil {
			return err
		}
		if err := importer.CheckQueue(name); err != nil {
			return err
		}
	}
	if len(body) > 0 && body[0] != '{' {
		body, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), body) // it cannot fail
	}
	most := min(bytes.Count(body, []byte("\n"))+1, maxImportLines)
	in.messages = make([]broker.Import, 0, most)
	in.origins = make([]importOrigin, 0, most)
	r := &in.receipt
	for text := range bytes.Lines(body) {
		if r.Lines == maxImportLines {
			return payloadTooLarge(fmt.Sprintf("A request holds at most %d lines; 'siltmq ctl import_messages' takes any number", maxImportLines))
		}
		if err := in.readLine(text); err != nil {
			r.Bad = append(r.Bad, msgline.BadLine{Line: r.Lines + 1, Reason: fmt.Sprintf("%.1200v", err)})
		}
		r.Lines++
	}
	hasOtherFault := func(bad msgline.BadLine) bool { return bad.Reason != errNoQueue.Error() }
	if len(in.messages) == 0 && len(r.Bad) > 0 && !slices.ContainsFunc(r.Bad, hasOtherFault) {
		return badRequest("the lines name no queue, so the import must name one, as with --queue")
	}
	return nil
}

// readLine counts a line as what it is, and keeps its message.
func (in *lineImport) readLine(text []byte) error {
	r := &in.receipt
	if len(bytes.TrimSpace(text)) == 0 {
		return nil
	}
	line, err := msgline.Decode(text)
	switch {
	case errors.Is(err, msgline.ErrNotMessage):
		r.Records++
		return nil
	case err != nil:
		return err
	case line.Queue == "" && line.Holders != nil && len(line.Holders) == 0:
		r.Left++
		return nil
	}
	vhost, queues, err := in.destination(line)
	if err != nil {
		return err
	}
	importer, err := in.importer(vhost)
	if err != nil {
		return err
	}
	m := broker.Import{Queues: queues, Content: queue.Content{Exchange: line.Exchange, RoutingKey: line.RoutingKey, Properties: line.Properties, Body: line.Body}}
	if err := importer.Check(&m); err != nil {
		return err
	}
	in.messages = append(in.messages, m)
	in.origins = append(in.origins, importOrigin{line: r.Lines + 1, vhost: vhost, before: r.Counts})
	r.Imported++
	if line.Guessed {
		r.Guessed++
	}
	return nil
}

// destination returns where a line goes. What the path names comes before what the line does.
func (in *lineImport) destination(line *msgline.Decoded) (vhost string, queues []string, err error) {
	if name, named := in.names["queue"]; named {
		return in.names["vhost"], []string{name}, nil
	}
	named := line.Holders
	if line.Queue != "" || named == nil {
		named = []msgline.Queue{{VHost: line.VHost, Name: line.Queue}}
	}
	for _, q := range named {
		if q.Name == "" {
			return "", nil, errNoQueue
		}
		if q.VHost != named[0].VHost {
			return "", nil, errors.New("its queues are in several vhosts")
		}
		queues = append(queues, q.Name)
	}
	slices.Sort(queues)
	return cmp.Or(in.names["vhost"], named[0].VHost, "/"), slices.Compact(queues), nil
}

func (in *lineImport) importer(vhost string) (*broker.Importer, error) {
	if importer := in.importers[vhost]; importer != nil {
		return importer, nil
	}
	if !in.sees(vhost) { // before the core can tell whether it exists
		return nil, fmt.Errorf("access to vhost '%.255s' refused for user '%s'", vhost, in.user.Name)
	}
	session, err := in.server.broker.ConnectAs(*in.caller(), vhost, nil)
	if err != nil {
		return nil, err
	}
	in.sessions = append(in.sessions, session)
	in.importers[vhost] = session.NewImporter(in.Context().Done())
	return in.importers[vhost], nil
}

// store is Importer.Store across vhosts.
func (in *lineImport) store() (stored, doubtful int, err error) {
	for stored < len(in.messages) && err == nil {
		vhost := in.origins[stored].vhost
		end := stored
		for end < len(in.messages) && in.origins[end].vhost == vhost {
			end++
		}
		var count int
		count, doubtful, err = in.importers[vhost].Store(in.messages[stored:end])
		stored += count
	}
	return stored, doubtful, err
}

// recordStored records an event for each queue that has got messages, or may have.
func (in *lineImport) recordStored(stored, doubtful int) {
	var events []audit.Event
	places := map[msgline.Queue]int{}
	for i := range stored + doubtful {
		for _, name := range in.messages[i].Queues {
			q := msgline.Queue{VHost: in.origins[i].vhost, Name: name}
			if _, met := places[q]; !met {
				places[q] = len(events)
				events = append(events, audit.Event{Type: "messages.imported", VHost: q.VHost, Name: name, Actor: in.actor(), Messages: new(int64)})
			}
			e := &events[places[q]]
			if in.continued { // a large file's batches must not push out other events
				e.Class = audit.Taken
			}
			if i < stored {
				*e.Messages++
			} else {
				e.Note("outcome", "unknown")
			}
		}
	}
	in.server.broker.Record(events...)
}
