package mgmt

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/siltmq/siltmq/internal/core/audit"
	"github.com/siltmq/siltmq/internal/storage/backupset"
)

// clusterBackups copies a whole cluster, and restores one onto this.
type clusterBackups interface {
	Plan(context.Context) backupset.Plan
	Backup(context.Context, backupset.Request, io.Writer) (*backupset.Cut, error)
	Site(context.Context) backupset.Site
	Stage(ctx context.Context, node string, body io.Reader) error
	Commit(ctx context.Context, attempt string, committed func()) error
}

func (s *Server) clusterBackupRoutes() []route {
	with := func(handle func(*call, clusterBackups) (any, error)) handler {
		return func(c *call) (any, error) {
			if s.config.ClusterBackups == nil {
				return nil, errNoCluster
			}
			result, err := handle(c, s.config.ClusterBackups)
			if _, worded := errors.AsType[*failure](err); !worded {
				err = unavailableUnlessRefused(err)
			}
			return result, err
		}
	}
	return []route{
		on("GET /api/cluster/backup", administrator, with(func(c *call, b clusterBackups) (any, error) { return b.Plan(c.Context()), nil })),
		on("POST /api/cluster/backup", administrator, with(backUpCluster)),
		on("GET /api/cluster/restore", administrator, with(func(c *call, b clusterBackups) (any, error) { return b.Site(c.Context()), nil })),
		on("PUT /api/cluster/restore/{node}", administrator, audited("cluster.restore.staged", with(stageRestore))),
		on("POST /api/cluster/restore", administrator, with(commitRestore)),
	}
}

// startedWriter notes whether an answer has begun.
type startedWriter struct {
	io.Writer
	started bool
}

func (w *startedWriter) Write(p []byte) (int, error) {
	w.started = true
	return w.Writer.Write(p)
}

func backUpCluster(c *call, backups clusterBackups) (any, error) {
	var request backupset.Request
	if err := c.decodeUpTo(maxBackupRequest, flatWeight, &request); err != nil {
		return nil, err
	}
	c.refund() // a backup may take hours, and only one runs at a time
	c.response.Header().Set("Content-Type", "application/octet-stream")
	answer := &startedWriter{Writer: deadlineWriter{to: c.response, stall: backupStall}}
	cut, err := backups.Backup(c.Context(), request, answer)
	if !answer.started {
		return nil, err
	}
	if err != nil {
		c.server.log.Warn("a backup of the cluster was not completed", "user", c.user.Name, "error", err)
	} else {
		event := audit.Event{Type: "cluster.backup.taken", Name: cut.ID}
		if missing := cut.MissingNames(); missing != "" {
			event.Note("missing", missing)
		}
		c.record(event)
	}
	return answered, nil
}

// deadlineReader replaces the server's limit on a whole request with one on each read.
type deadlineReader struct{ *call }

func (r deadlineReader) Read(p []byte) (int, error) {
	err := http.NewResponseController(r.response).SetReadDeadline(time.Now().Add(backupStall))
	if err != nil && !errors.Is(err, http.ErrNotSupported) {
		return 0, err
	}
	return r.Body.Read(p)
}

func stageRestore(c *call, backups clusterBackups) (any, error) {
	control := http.NewResponseController(c.response)
	// The limit on the answer runs from the start of the request. Without these it only stays as it is.
	_ = control.SetWriteDeadline(time.Time{})
	defer func() { _ = control.SetWriteDeadline(time.Now().Add(backupStall)) }()
	return noContent, backups.Stage(c.Context(), c.names["node"], deadlineReader{c})
}

func commitRestore(c *call, backups clusterBackups) (any, error) {
	var body struct {
		Attempt string `json:"attempt"`
		Backup  string `json:"backup"`
	}
	if err := c.decode(&body); err != nil {
		return nil, err
	}
	// The restart closes this connection, so the answer goes out ahead of it.
	return answered, backups.Commit(c.Context(), body.Attempt, func() {
		c.record(audit.Event{Type: "cluster.restored", Name: body.Backup})
		c.response.Header().Set("Content-Length", "0")
		c.response.WriteHeader(http.StatusAccepted)
		_ = http.NewResponseController(c.response).Flush() // a client that has gone can ask again
	})
}
