package mgmt

import (
	"errors"
	"net/http"
	"time"

	"github.com/siltmq/siltmq/internal/core/audit"
	"github.com/siltmq/siltmq/internal/storage/backup"
	"github.com/siltmq/siltmq/msgstore"
)

const (
	// maxBackupRequest holds the sums of about 10 TiB.
	maxBackupRequest = 256 << 20
	// backupStall is how long a client may leave a chunk unread, while GC waits for it.
	backupStall = time.Minute
)

func (s *Server) backupRoutes() []route {
	return []route{on("POST /api/backup", administrator, s.backup)}
}

// deadlineWriter replaces the server's limit on a whole answer with one on each write.
type deadlineWriter struct {
	to    http.ResponseWriter
	stall time.Duration
}

func (w deadlineWriter) Write(p []byte) (int, error) {
	control := http.NewResponseController(w.to)
	if err := control.SetWriteDeadline(time.Now().Add(w.stall)); err != nil && !errors.Is(err, http.ErrNotSupported) {
		return 0, err
	}
	n, err := w.to.Write(p)
	if err == nil {
		err = control.Flush()
	}
	return n, err
}

func (s *Server) backup(c *call) (any, error) {
	var request backup.Request
	if err := c.decodeUpTo(maxBackupRequest, flatWeight, &request); err != nil {
		return nil, err
	}
	c.refund() // a backup may take hours, and only one runs at a time
	sender, err := backup.NewSender(deadlineWriter{to: c.response, stall: backupStall}, request)
	if err != nil {
		return nil, badRequest("%v", err)
	}
	c.response.Header().Set("Content-Type", "application/octet-stream")
	err = s.config.Backup(sender)
	switch {
	case errors.Is(err, msgstore.ErrBackupRunning):
		return nil, &failure{
			status: http.StatusServiceUnavailable,
			Code:   "busy",
			Reason: "Another backup of this node is running",
		}
	case err != nil && !sender.Begun():
		return nil, err
	}
	err = errors.Join(err, sender.End(err))
	if err != nil {
		s.log.Warn("a backup was not completed", "user", c.user.Name, "error", err)
	} else {
		s.log.Info("sent a backup", "user", c.user.Name)
		c.record(audit.Event{Type: "backup.taken"})
	}
	return answered, nil
}

// answered is the result of a handler that has written its answer already.
var answered = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
