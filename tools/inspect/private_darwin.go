package inspect

import (
	"errors"
	"fmt"
	"os"
)

// privateFile returns a new file, and a path that opens it until it is closed.
func privateFile() (f *os.File, path string, err error) {
	f, err = os.CreateTemp("", "siltmq")
	if err != nil {
		return nil, "", err
	}
	if err := os.Remove(f.Name()); err != nil {
		return nil, "", errors.Join(err, f.Close())
	}
	return f, fmt.Sprint("/dev/fd/", f.Fd()), nil
}
