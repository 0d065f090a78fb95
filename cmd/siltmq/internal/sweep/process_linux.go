package sweep

import (
	"os/exec"
	"syscall"
)

// tieToParent keeps the terminal's signals from the broker, and ends it if the sweep is killed.
func tieToParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
