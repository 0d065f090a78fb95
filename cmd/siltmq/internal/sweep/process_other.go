//go:build !linux

package sweep

import "os/exec"

func tieToParent(*exec.Cmd) {}
