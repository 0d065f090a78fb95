package budget

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestAwaitRoomEndsWithTheReleaseThatMakesRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := NewAllowance(10)
		a.Charge(12)
		results := make(chan error, 2)
		for range cap(results) {
			go func() { results <- a.AwaitRoom(t.Context()) }()
		}
		for _, want := range []int{0, 0, 2} {
			synctest.Wait()
			a.Release(1)
			synctest.Wait()
			if len(results) != want {
				t.Fatalf("with %d used, %d waits have ended, want %d", a.Used(), len(results), want)
			}
		}
		if err := errors.Join(<-results, <-results); err != nil {
			t.Fatal(err)
		}
	})
}

func TestAwaitRoomGivesUpAtItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := NewAllowance(0).AwaitRoom(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("got %v", err)
		}
	})
}
