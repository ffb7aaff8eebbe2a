package report

import (
	"cmp"
	"fmt"
	"html/template"
	"math"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

const (
	// screenful is the number of rows beyond which the allocations involved move to the top.
	screenful = 12
	// maxAllocs limits the timeline of a job that was rescheduled many times.
	maxAllocs = 400
	// maxLevels limits a stack of labels.
	maxLevels = 6
)

// timeline is a history laid out for drawing.
type timeline struct {
	Ticks, Breaks []*piece
	Steps, Pins   flags
	Lanes         []*lane
	Legend        []piece
	// Omitted counts the allocations beyond maxAllocs.
	Omitted int

	size int
}

// piece is a bar, a band or a mark.
type piece struct {
	Class, Text, Title string
	Left, Width        float64
	Level              int
	// Side puts the text "after" or "before" the piece, or hides it ("mute"). By default it is inside.
	Side string

	from, to history.Time
}

// Style returns the piece's position. It contains only numbers, so it needs no escaping.
func (p *piece) Style() template.CSS {
	style := fmt.Sprintf("left:%.2f%%", p.Left)
	if p.Width > 0 {
		style += fmt.Sprintf(";width:%.2f%%", p.Width)
	}
	if p.Level > 0 {
		style += fmt.Sprintf(";--level:%d", p.Level)
	}
	return template.CSS(style)
}

func (p *piece) textWidth() float64 { return charWidth*float64(utf8.RuneCountInString(p.Text)) + 1.2 }

// flags are labelled moments, stacked so that the labels do not cover each other.
type flags struct {
	Marks  []*piece
	Levels int
}

func (f *flags) add(class, text string, at history.Time) {
	f.Marks = append(f.Marks, &piece{Class: class, Text: clip(text, 44), Title: clip(text, 400), from: at, to: at})
}

func (f *flags) stack() {
	slices.SortStableFunc(f.Marks, func(a, b *piece) int { return cmp.Compare(a.from, b.from) })
	var free [maxLevels]float64
	for _, p := range f.Marks {
		left := p.Left
		if left+p.textWidth() > 100 {
			p.Side, left = "before", left-p.textWidth()
		}
		if p.Level = slices.IndexFunc(free[:], func(x float64) bool { return x <= left }); p.Level < 0 {
			p.Level, p.Side = 0, "mute"
			continue
		}
		free[p.Level], f.Levels = left+p.textWidth(), max(f.Levels, p.Level+1)
	}
}

var legend = []piece{
	{Class: "pending", Text: "pending"},
	{Class: "running", Text: "running"},
	{Class: "stopping", Text: "told to stop"},
	{Class: "unknown", Text: "unknown"},
	{Class: "failed", Text: "failed or lost"},
	{Class: "ended", Text: "ended"},
	{Class: "alive", Text: "process seen on the host"},
	{Class: "reported", Text: "run that only the client reported"},
	{Class: "away", Text: "node not ready"},
	{Class: "fault", Text: "injected fault"},
	{Class: "drain", Text: "drain"},
	{Class: "idle", Text: "idle time, shortened"},
}

// newTimeline lays out a history. It returns nil if nothing happened in it.
func newTimeline(log *history.Log, findings []*finding) *timeline {
	t := &timeline{Lanes: newLanes(log, findings)}
	t.focus()
	for _, mark := range log.Marks {
		switch m := mark.Value; m.Kind {
		case history.Step:
			t.Steps.add("step", m.Text, mark.At)
		case history.Settled:
			t.Steps.add("settled", "settled", mark.At)
		case history.NeverSettled, history.Gap, history.Abandoned:
			t.Steps.add("panic", string(m.Kind)+": "+m.Text, mark.At)
		}
	}
	for _, f := range findings {
		if f.At > 0 {
			t.Pins.Marks = append(t.Pins.Marks, &piece{Class: "pin", Text: strconv.Itoa(f.Number), Title: f.Check, from: f.At, to: f.At})
		}
	}
	if !t.place(log.End) {
		return nil
	}
	return t
}

// focus moves the allocations that violations name to the top of a long timeline, and applies maxAllocs.
func (t *timeline) focus() {
	rows := 0
	for _, l := range t.Lanes {
		rows += 1 + len(l.Allocs)
	}
	if rows <= screenful {
		return
	}
	rank := func(rows ...*allocRow) int {
		if len(rows) == 0 || len(rows[0].Findings) == 0 {
			return math.MaxInt
		}
		return rows[0].Findings[0].Number
	}
	for _, l := range t.Lanes {
		slices.SortStableFunc(l.Allocs, func(a, b *allocRow) int { return cmp.Compare(rank(a), rank(b)) })
	}
	slices.SortStableFunc(t.Lanes, func(a, b *lane) int { return cmp.Compare(rank(a.Allocs...), rank(b.Allocs...)) })
	room := maxAllocs
	for _, l := range t.Lanes {
		l.Allocs = slices.DeleteFunc(l.Allocs, func(row *allocRow) bool {
			if room--; room >= 0 || len(row.Findings) > 0 {
				return false
			}
			t.Omitted++
			return true
		})
	}
}

// place gives every piece its position, and reports whether there is anything to draw.
func (t *timeline) place(end history.Time) bool {
	events, status := slices.Concat(t.Steps.Marks, t.Pins.Marks), []*piece{}
	for _, l := range t.Lanes {
		status = append(status, l.Status...)
		events = append(append(events, l.Agent.Marks...), slices.Concat(l.Bands...)...)
		for _, row := range l.Allocs {
			events = append(events, slices.Concat(row.Status, row.taskRuns(), row.Conflicts)...)
		}
	}
	if len(events) == len(t.Pins.Marks) {
		return false
	}
	// Start the axis at the first event, since before that the nodes only boot.
	start := history.Forever
	for _, p := range events {
		start, end = min(start, p.from), max(end, p.from)
	}
	for _, l := range t.Lanes {
		l.Status = slices.DeleteFunc(l.Status, func(p *piece) bool { return p.to <= start })
	}
	all, moments := slices.Concat(events, status), []history.Time{end}
	for _, p := range all {
		moments = append(moments, max(p.from, start), min(max(p.to, start), end))
	}
	axis := newAxis(moments)
	t.Ticks, t.Breaks = axis.marks()
	used := map[string]bool{"idle": len(t.Breaks) > 0}
	for _, p := range all {
		p.Left, used[p.Class] = axis.x(p.from), true
		p.Width = axis.x(p.to) - p.Left
		when := fmt.Sprintf("%.2fs", p.from.Seconds())
		if p.to == history.Forever {
			p.Width, when = 100-p.Left, "from "+when
		} else if p.to > p.from {
			when += fmt.Sprintf("–%.2fs", p.to.Seconds())
		}
		p.Title = when + ": " + cmp.Or(p.Title, p.Text)
	}
	t.label()
	t.Legend = slices.DeleteFunc(slices.Clone(legend), func(p piece) bool { return !used[p.Class] })
	t.size = len(all) + len(t.Ticks)
	return true
}

// label finds room for the texts that do not fit in their pieces.
func (t *timeline) label() {
	labelLast := func(line []*piece) {
		if p := line[len(line)-1]; p.Width < p.textWidth() && p.Left+p.Width+p.textWidth() <= 100 {
			p.Side = "after"
		}
	}
	t.Steps.stack()
	t.Pins.stack()
	for _, l := range t.Lanes {
		l.Agent.stack()
		for _, line := range l.Bands {
			labelLast(line)
		}
		for _, row := range l.Allocs {
			for _, task := range row.Tasks {
				labelLast(task.Runs)
			}
			for _, clash := range row.Conflicts {
				if clash.Left+clash.textWidth() > 95 {
					clash.Side = "before"
				}
			}
		}
	}
}
