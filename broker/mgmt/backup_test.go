package mgmt

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/siltmq/siltmq/internal/storage/backup"
	"github.com/siltmq/siltmq/msgstore"
)

func TestABackupOutlivesTheWriteTimeoutButNotAStalledClient(t *testing.T) {
	ended := make(chan error, 1)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, err := deadlineWriter{w, time.Minute}.Write([]byte("begun"))
		for chunk := make([]byte, 1<<20); err == nil; {
			_, err = deadlineWriter{w, 50 * time.Millisecond}.Write(chunk)
		}
		ended <- err
	}))
	server.Config.WriteTimeout = time.Nanosecond
	server.Start()
	defer server.Close()
	response, err := server.Client().Get(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if err := <-ended; !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal(err)
	}
}

func TestABackupThatCannotBeginNamesTheCause(t *testing.T) {
	r := newRig(t)
	r.define(user("root", "administrator"))
	r.config.Backup = func(*backup.Sender) error { return msgstore.ErrBackupRunning }
	for body, cause := range map[string]string{`{"version":1}`: "Another backup", `{"version":2}`: "version 2", `{"files":3}`: "'files'"} {
		if w := r.send(request("root", "POST /api/backup", body)); w.Code == http.StatusOK || !strings.Contains(w.Body.String(), cause) {
			t.Errorf("%s: %d %s", body, w.Code, w.Body)
		}
	}
}
