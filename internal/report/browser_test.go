package report

import (
	"context"
	"encoding/json"
	"html"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// probe leaves in the page what a reader sees on opening it, and after a click on the second violation.
const probe = `<script>addEventListener("load", () => {
  const seen = (selector) => [...document.querySelectorAll(selector)].filter((e) => {
    const box = e.getBoundingClientRect();
    return e.contains(document.elementFromPoint(box.left + box.width / 2, box.top + box.height / 2));
  });
  const picked = () => seen(".picked").map((e) => e.dataset.alloc);
  const view = { Rule: seen(".rule")[0]?.textContent, Picked: picked(), Injected: "injected" in window };
  seen(".head [data-n='2']")[0]?.click();
  document.body.dataset.view = JSON.stringify({ ...view, Next: picked(), NextLead: seen(".lead b")[0]?.textContent });
})</script>`

func findBrowser(t *testing.T) string {
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	must.Eq(t, "", os.Getenv("CI"), must.Sprint("CI must test the report in a browser, and there is no chromium on PATH"))
	t.Skip("there is no chromium on PATH to test the report in")
	return ""
}

// load returns a page's DOM once its scripts have run.
func load(t *testing.T, browser, path string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	args := strings.Fields(`--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
		--disable-component-update --disable-sync --window-size=1280,900 --dump-dom`)
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	cmd := exec.CommandContext(ctx, browser, append(args, "--user-data-dir="+t.TempDir(), (&url.URL{Scheme: "file", Path: path}).String())...)
	var stderr strings.Builder
	cmd.Stderr, cmd.WaitDelay = &stderr, 10*time.Second
	dom, err := cmd.Output()
	must.NoError(t, err, must.Sprint(stderr.String()))
	return string(dom)
}

func TestPageOpensAtTheFirstViolation(t *testing.T) {
	browser, out := findBrowser(t), t.TempDir()
	// All of these come before the failure on the page, and push it off the first screen.
	saveRun(t, out, "1.9.7", overlap(t, hostile), hostileResult(),
		result("A/known", verdict.Known, known(violation("ports", "shared", "bystander"), "a listed bug")),
		result("B/error", verdict.Error), result("C/error", verdict.Error), result("D/pass", verdict.Pass))
	must.NoError(t, Write(out))

	// The page's content security policy lets its own script run.
	must.StrContains(t, load(t, browser, filepath.Join(out, HTMLName)), `class="scenario current" id="1.9.7/Z/`)

	// Without the policy, only escaping keeps injected scripts from running.
	bare := regexp.MustCompile(`<meta http-equiv[^>]*>`).ReplaceAllString(read(t, out, HTMLName), "")
	put(t, filepath.Join(out, "probed.html"), []byte(bare+probe))
	match := regexp.MustCompile(`data-view="([^"]*)"`).FindStringSubmatch(load(t, browser, filepath.Join(out, "probed.html")))
	must.Len(t, 2, match)
	var view struct {
		Rule, NextLead string
		Picked, Next   []string
		Injected       bool
	}
	must.NoError(t, json.Unmarshal([]byte(html.UnescapeString(match[1])), &view))
	must.False(t, view.Injected)
	must.StrContains(t, view.Rule, "<script>window.injected=1</script>")
	must.Eq(t, []string{"holder", "taker"}, view.Picked)
	must.Eq(t, []string{"bystander"}, view.Next)
	must.Eq(t, "listed", view.NextLead)
}
