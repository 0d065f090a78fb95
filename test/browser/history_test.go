//go:build tools

package browser

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestToolUIShowsWhenABacklogBeganAndWhoPurgedItAfterAKill(t *testing.T) {
	t.Parallel()
	const path, purger = "queues/%2F/orders", "ann" + hostile
	b := harness.Start(t)
	admin, c := harness.NewAdmin(t, b.HTTPURL), harness.Connect(t, b.URL)
	admin.Put(harness.Object{"password": "secret", "tags": "management"}, "users", purger)
	admin.Permit("/", purger, ".*", ".*", ".*")
	c.DurableQueue("orders")
	c.DurableQueue("bystander")
	admin.Put(harness.Object{"shards": 2}, "sharded-queues", "/", "parts")
	admin.AwaitSample(path, "messages", 0)

	before := time.Now()
	c.SendText("", "orders", slices.Repeat([]string{"order"}, 1234)...)
	after := time.Now()
	c.SendText("parts", "key", "one", "two", "three")
	admin.AwaitSample(path, "messages", 1234)
	asPurger := harness.NewAdmin(t, harness.As(t, b.HTTPURL, purger, "secret", ""))
	if status, answer := asPurger.Do(http.MethodDelete, nil, "queues", "/", "orders", "contents"); status != http.StatusNoContent {
		t.Fatalf("the purge: %d %s", status, answer)
	}
	harness.Eventually(t, func() error {
		if samples := admin.History(path, "messages").Samples; samples[1].Sample != 0 {
			return fmt.Errorf("the purge is not sampled yet: %v", samples)
		}
		return nil
	})
	admin.AwaitSample("sharded-queues/%2F/parts", "message_stats.publish", 3)
	b.Kill()
	b.Start()

	p := open(t, b)
	p.logIn("guest", "guest")
	p.sees(".marked li", "Queue purged (orders) by "+purger)
	p.visit("Queues")
	p.visit("orders")
	p.sees(".backlog", "reached 1,234 messages")
	note, err := chromedp.Run(p.ctx, chromedp.Evaluate[string](`document.querySelector('.backlog').textContent`))
	check(t, err)
	wantBeganAround(t, note, before, after)
	p.until(`$$('.marked li').some(e => e.textContent.includes(a) && e.textContent.endsWith(': 1,234 messages'))`, "Queue purged by "+purger)
	p.until(`!$('.marked').textContent.includes('bystander') && !$('main img')`)

	// The keyboard reads the chart: from its start, over the peak, to the purge.
	const depths = `.plot[data-key="Ready, Unacked"]`
	p.until(`$$(a + ' .mark').length === 2`, depths)
	p.focus(depths)
	p.do(chromedp.KeyEvent(kb.Home))
	for _, text := range []string{"Ready0", "Ready1,234", "Queue purged by"} {
		p.until(`$('.readout').textContent.includes(a) || void document.activeElement.dispatchEvent(new KeyboardEvent('keydown', {key: 'ArrowRight'}))`, text)
	}

	p.press("1 day")
	p.until(`location.hash.endsWith('?range=1d')`)
	p.reload()
	p.sees(`[aria-pressed="true"]`, "1 day")
	p.sees(".backlog", "1,234 messages")
	p.until(`$(a + ' .gap')`, depths)

	p.visit("Sharded queues")
	p.visit("parts")
	p.sees(".backlog", "reached 3 messages")
}

// wantBeganAround checks that a note names two times, a sample apart, around those of the first publish.
func wantBeganAround(t *testing.T, note string, before, after time.Time) {
	t.Helper()
	found := regexp.MustCompile(`began between .*?(\d\d:\d\d:\d\d) and .*?(\d\d:\d\d:\d\d)`).FindStringSubmatch(note)
	if found == nil {
		t.Fatalf("the page says %q", note)
	}
	// isIn reports whether the clock showed a time of day at any second from one moment to another.
	isIn := func(clock string, from, to time.Time) bool {
		for at := from.Truncate(time.Second); !at.After(to); at = at.Add(time.Second) {
			if at.Format(time.TimeOnly) == clock {
				return true
			}
		}
		return false
	}
	const sample = 6 * time.Second
	if !isIn(found[1], before.Add(-sample), after) || !isIn(found[2], before.Add(-time.Second), after.Add(sample)) {
		t.Errorf("the backlog was published from %v to %v, and the page says %q", before, after, note)
	}
}
