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
	stop     chan struct{}

	mu      sync.Mutex
	live    bool
	done    []verdict.Result
	running []string
}

// NewProgress expects so many results. labelled has each line name its release.
func NewProgress(out *os.File, total int, labelled bool) *Progress {
	p := &Progress{out: out, total: total, labelled: labelled, began: time.Now(), stop: make(chan struct{})}
	if p.live = term.IsTerminal(int(out.Fd())) && os.Getenv("TERM") != "dumb" && os.Getenv("CI") == ""; p.live {
		go func() {
			for {
				select {
				case <-p.stop:
					return
				case <-time.After(time.Second):
					p.update(func() string { return "" })
				}
			}
		}()
	}
	return p
}

func (p *Progress) label(run *verdict.Run) string {
	if p.labelled {
		return fmt.Sprintf("%-7s ", run.Label())
	}
	return ""
}

// Started says that a scenario has its cluster.
func (p *Progress) Started(name string) {
	p.update(func() string {
		p.running = append(p.running, name)
		return ""
	})
}

// Done prints a result, with its explanation if it needs one. detailOnPass adds the final allocations to a pass.
func (p *Progress) Done(run *verdict.Run, r verdict.Result, detailOnPass bool) {
	text := p.label(run) + Line(r) + "\n"
	if r.Verdict == verdict.Fail || r.Verdict == verdict.Error {
		text = fmt.Sprintf("%s%-11s %s (%.1fs)\n    %s\n", p.label(run), r.Verdict, r.Name, r.Seconds, indent(Explain(run, r)))
	} else if r.Verdict == verdict.Pass && detailOnPass {
		text += "    " + indent(passDetail(run, r)) + "\n"
	}
	p.update(func() string {
		if i := slices.Index(p.running, r.Name); i >= 0 {
			p.running = slices.Delete(p.running, i, i+1)
		}
		p.done = append(p.done, r)
		return text
	})
}

// Close takes the status line away.
func (p *Progress) Close() {
	close(p.stop)
	p.update(func() string {
		p.live = false
		return ""
	})
}

func (p *Progress) update(change func() string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	text := ""
	if p.live {
		text = "\r\x1b[K"
	}
	text += change()
	if p.live {
		status := fmt.Sprintf("[%d/%d, %s] %s", len(p.done), p.total, time.Since(p.began).Round(time.Second), strings.Join(p.running, " "))
		width, _, err := term.GetSize(int(p.out.Fd()))
		if err != nil || width < 2 {
			width = 80
		}
		text += status[:min(len(status), width-1)]
	}
	fmt.Fprint(p.out, text)
}
