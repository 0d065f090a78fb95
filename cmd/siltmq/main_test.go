package main

import (
	"errors"
	"io"
	"testing"
)

// A script such as "siltmq config chek && restart" must not go on.
func TestAMistypedCommandFails(t *testing.T) {
	for _, args := range [][]string{{"chek"}, {"config", "chek"}, {"inspect", "verfy"}, {"bench", "rn"}} {
		root := rootCommand()
		root.SetArgs(args)
		root.SetOut(io.Discard)
		if root.Execute() == nil {
			t.Errorf("%q succeeds", args)
		}
	}
}

func TestAnErrorIsOnePrintableLine(t *testing.T) {
	got := errorLine(errors.New("no file \x1b[2J\u009b\n\nDid you mean this?\n\tserve\n"))
	if want := `no file \x1b[2J\u009b; Did you mean this?; serve`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
