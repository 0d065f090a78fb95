package datadir

import (
	"errors"
	"os"
	"strings"
	"testing"
)

func TestTheControlSocketIsAFileWhateverTheDirectoryIsCalled(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, d := range []Dir{"plain", "@abstract", Dir(strings.Repeat("long", 30))} {
		if err := os.Mkdir(string(d), 0o700); err != nil {
			t.Fatal(err)
		}
		l, remove, err := d.ListenControl()
		if err != nil {
			t.Fatal(err)
		}
		conn, err := d.DialControl(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		_, err = os.Stat(d.Path("control/ctl.sock"))
		if err := errors.Join(err, conn.Close(), l.Close(), remove()); err != nil {
			t.Fatal(err)
		}
	}
}
