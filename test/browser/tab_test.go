//go:build tools

package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

var check = harness.Check

// tab is a Chromium that shows one broker's UI.
type tab struct {
	t   *testing.T
	ctx context.Context
}

// open shows the login page. Any warning or error in the console fails the
// test, except for failed requests whose message has one of the given texts.
func open(t *testing.T, b *harness.Broker, failedRequests ...string) *tab {
	t.Helper()
	chromium, err := exec.LookPath("chromium")
	check(t, err)
	options := []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(chromium), chromedp.Headless, chromedp.DisableGPU, chromedp.NoFirstRun, chromedp.WindowSize(1280, 900),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
	}
	for _, feature := range []string{"quic", "background-networking", "component-update", "sync"} {
		options = append(options, chromedp.Flag("disable-"+feature, true))
	}
	allocator, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(allocator)
	console := chromedp.Console(ctx)
	var reading sync.WaitGroup
	reading.Go(func() {
		for m, err := range console {
			if err != nil {
				return
			}
			expected := m.Source == "network" && slices.ContainsFunc(failedRequests, func(s string) bool { return strings.Contains(m.Text, s) })
			if !expected && (m.IsException() || m.Type == "error" || m.Type == "warning") {
				t.Errorf("console: %v (%s)", m, m.URL)
			}
		}
	})
	t.Cleanup(func() {
		closeTab()
		stopBrowser()
		reading.Wait()
	})
	p := &tab{t, ctx}
	p.do(chromedp.Navigate(b.HTTPURL))
	return p
}

func (p *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, harness.Patience)
	defer cancel()
	check(p.t, chromedp.Do(ctx, steps...))
}

// until waits for a script's expression to be true. It has the arguments as a and b,
// $ and $$ for queries, and the topmost dialog or else the body as scope.
func (p *tab) until(expression string, args ...string) {
	p.t.Helper()
	encoded, err := json.Marshal(append([]string{}, args...))
	check(p.t, err)
	script := fmt.Sprintf(`((a, b) => {
		const $ = s => document.querySelector(s), $$ = s => [...document.querySelectorAll(s)], scope = $$('dialog[open]').at(-1) ?? document.body;
		return Boolean(%s);
	})(...%s)`, expression, encoded)
	harness.Eventually(p.t, func() error {
		ctx, cancel := context.WithTimeout(p.ctx, harness.Patience)
		defer cancel()
		holds, err := chromedp.Run(ctx, chromedp.Evaluate[bool](script))
		if err == nil && !holds {
			text, _ := chromedp.Run(ctx, chromedp.Evaluate[string](`document.body.innerText.slice(-1500)`))
			err = fmt.Errorf("%s is false for %q; the page ends in:\n%s", expression, args, text)
		}
		return err
	})
}

func (p *tab) sees(selector, text string) {
	p.t.Helper()
	p.until(`$$(a).some(e => e.textContent.includes(b))`, selector, text)
}

func (p *tab) focus(selector string) {
	p.t.Helper()
	p.until(`(scope.querySelector(a)?.focus(), document.activeElement.matches(a))`, selector)
}

// press reaches the link or button with that text by keyboard. It waits while the button is disabled or its form is busy.
func (p *tab) press(label string) {
	p.t.Helper()
	p.until(`[...scope.querySelectorAll('a, button')].some(e => e.textContent === a &&
		e.ariaDisabled !== 'true' && !e.closest('form')?.ariaBusy && (e.focus(), document.activeElement === e))`, label)
	p.do(chromedp.KeyEvent(kb.Enter))
}

// fill sets fields, given as names and values in turn, once every select has its options.
func (p *tab) fill(fields ...string) {
	p.t.Helper()
	p.until(`$$('select').every(s => s.length)`)
	for field := range slices.Chunk(fields, 2) {
		p.until(`(scope.querySelector('[name="' + a + '"]').value = b) === b`, field...)
	}
}

// submit opens a dialog, fills it in and waits for it to succeed.
func (p *tab) submit(opener, verb string, fields ...string) {
	p.t.Helper()
	p.press(opener)
	p.until(`$('dialog[open]')`)
	p.fill(fields...)
	p.press(verb)
	p.until(`!$('dialog')`)
}

// visit follows a link to a page that has the link's text as its title.
func (p *tab) visit(label string) {
	p.t.Helper()
	p.press(label)
	p.until(`$('h1').textContent === a`, label)
}

func (p *tab) logIn(user, password string) {
	p.t.Helper()
	p.fill("username", user, "password", password)
	p.press("Log in")
	p.sees(".account", user)
}

// refuses fills in the open dialog, presses its button, and waits for it to say why not. Then it cancels.
func (p *tab) refuses(verb, reason string, fields ...string) {
	p.t.Helper()
	p.until(`$('dialog[open]')`)
	p.fill(fields...)
	p.press(verb)
	p.sees("dialog [role=alert]", reason)
	p.dismiss()
}

// dismiss cancels the topmost dialog.
func (p *tab) dismiss() {
	p.t.Helper()
	p.until(`scope.matches('dialog') && (window.dismissed = scope)`)
	p.press("Cancel")
	p.until(`!window.dismissed.isConnected`)
}

// pressInRow presses a button in the row whose first cell starts with name.
func (p *tab) pressInRow(name, label string) {
	p.t.Helper()
	p.until(`$$('td button').some(e => e.textContent === b && e.closest('tr').cells[0].textContent.startsWith(a) &&
		(e.focus(), document.activeElement === e))`, name, label)
	p.do(chromedp.KeyEvent(kb.Enter))
}

// choose picks an option as a user would, with the event that follows.
func (p *tab) choose(selector, value string) {
	p.t.Helper()
	p.until(`$(a) && ($(a).value = b, $(a).value === b) && $(a).dispatchEvent(new Event('change', {bubbles: true}))`, selector, value)
}

// reload loads the present address anew, as a pasted link would.
func (p *tab) reload() {
	p.t.Helper()
	p.do(chromedp.Reload())
}

// wantStored fails unless the API's answer at path has want in it.
func wantStored(t *testing.T, admin *harness.Admin, want string, path ...string) {
	t.Helper()
	if status, answer := admin.Do(http.MethodGet, nil, path...); status != http.StatusOK || !strings.Contains(answer, want) {
		t.Errorf("%q: %d %s, want %s in it", path, status, answer, want)
	}
}

func wantAbsent(t *testing.T, admin *harness.Admin, path ...string) {
	t.Helper()
	if status, answer := admin.Do(http.MethodGet, nil, path...); status != http.StatusNotFound {
		t.Errorf("%q: %d %s, want none", path, status, answer)
	}
}
