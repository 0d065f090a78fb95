package drops

import (
	"encoding/json"
	"log/slog"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestEveryUnaskedDropIsInOneOfFewLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		r := NewRecorder(slog.New(slog.NewTextHandler(&log, nil)))
		record := func(queue uint64, reason Reason, times int) {
			for range times {
				r.Record(queue, reason, 2, func() []any { return []any{"queue", queue} })
			}
		}
		record(1, Expired, 5)
		record(1, DeadLetterCycle, 100)
		record(2, DeadLetterCycle, 1)
		time.Sleep(logPeriod + time.Second)
		record(1, DeadLetterCycle, 3)
		record(2, DeadLetterCycle, 1)
		r.Close()
		var got []string
		for _, m := range regexp.MustCompile(`queue=(\d) dropped=\S+ count=(\d+)`).FindAllStringSubmatch(log.String(), -1) {
			got = append(got, m[1]+":"+m[2])
		}
		if want := "1:2 2:2 1:198 2:2 1:6"; strings.Join(got, " ") != want {
			t.Errorf("logged %q, want %s", got, want)
		}
		r.Forget(2)
		if total := r.Total(); total[DeadLetterCycle] != 210 || r.Of(1).Of(Expired) != 10 || r.Of(2) != nil {
			t.Errorf("the node has %v, and the queues %v and %v", total, r.Of(1), r.Of(2))
		}
	})
}

func TestCountsTravelByName(t *testing.T) {
	var counts Counts
	if err := json.Unmarshal([]byte(`{"maxlen":3,"of_a_later_release":1}`), &counts); err != nil {
		t.Fatal(err)
	}
	if text, _ := json.Marshal(&counts); string(text) != `{"maxlen":3}` {
		t.Errorf("got %s", text)
	}
}
