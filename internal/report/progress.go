package report

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// Progress prints a line for each result. On a terminal it also keeps a status line below them.
type Progress struct {
	out      *os.File
	total    int
	labelled bool
	began    time.Time

	mu      sync.Mutex
	live    bool
	done    int
	running []string
}

// NewProgress expects total results. If labelled is true, each line names its release.
func NewProgress(out *os.File, total int, labelled bool) *Progress {
	p := &Progress{out: out, total: total, labelled: labelled, began: time.Now()}
	if p.live = term.IsTerminal(int(out.Fd())) && os.Getenv("TERM") != "dumb" && os.Getenv("CI") == ""; p.live {
		time.AfterFunc(time.Second, p.tick)
	}
	return p
}

// tick redraws the status line every second, until Close.
func (p *Progress) tick() {
	p.update("", func() {
		if p.live {
			time.AfterFunc(time.Second, p.tick)
		}
	})
}

// Started adds a scenario to the status line.
func (p *Progress) Started(name string) { p.update("", func() { p.running = append(p.running, name) }) }

// Done prints a result, with its explanation if it needs one. detailOnPass adds the final allocations to a pass.
func (p *Progress) Done(run *verdict.Run, r verdict.Result, detailOnPass bool) {
	text := Line(r) + "\n"
	if r.Verdict == verdict.Fail || r.Verdict == verdict.Error {
		text = fmt.Sprintf("%-11s %s (%.1fs)\n    %s\n", r.Verdict, r.Name, r.Seconds, indent(Explain(run, r)))
	} else if r.Verdict == verdict.Pass && detailOnPass {
		text += "    " + indent(passDetail(run, r)) + "\n"
	}
	if p.labelled {
		text = fmt.Sprintf("%-7s %s", run.Label(), text)
	}
	p.update(text, func() {
		if i := slices.Index(p.running, r.Name); i >= 0 {
			p.running = slices.Delete(p.running, i, i+1)
		}
		p.done++
	})
}

// Close removes the status line.
func (p *Progress) Close() { p.update("", func() { p.live = false }) }

func (p *Progress) update(text string, change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.live {
		text = "\r\x1b[K" + text
	}
	change()
	if p.live {
		status := fmt.Sprintf("[%d/%d, %s] %s", p.done, p.total, time.Since(p.began).Round(time.Second), strings.Join(p.running, " "))
		width, _, err := term.GetSize(int(p.out.Fd()))
		if err != nil || width < 2 {
			width = 80
		}
		text += status[:min(len(status), width-1)]
	}
	fmt.Fprint(p.out, text)
}
