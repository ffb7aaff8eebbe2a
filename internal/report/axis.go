package report

import (
	"fmt"
	"slices"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// Positions are percentages of a lane's width.
const (
	axisLeft  = 1.0
	axisRight = 92.0 // leaves room for the labels of what happened last
	// charWidth is roughly the width of a character on the narrowest page.
	charWidth = 0.72
)

// minIdle is the length to which an idle period is shortened, unless that would be too narrow for its label.
const minIdle = 500 * time.Millisecond

// axis maps time to position. It is linear, except that it shortens the periods in which nothing changed, because a
// race takes milliseconds and the waits around it take seconds.
type axis struct {
	moments []history.Time
	// drawn is the time up to each moment, once shortened.
	drawn []time.Duration
}

// newAxis takes every moment at which something changed; there must be one.
func newAxis(moments []history.Time) axis {
	slices.Sort(moments)
	a := axis{moments: slices.Compact(moments), drawn: []time.Duration{0}}
	var busy time.Duration
	for i, t := range a.moments[1:] {
		busy += min(t-a.moments[i], minIdle)
	}
	longest := max(minIdle, busy/20)
	for i, t := range a.moments[1:] {
		gap := t - a.moments[i]
		if gap > 2*longest {
			gap = longest
		}
		a.drawn = append(a.drawn, a.drawn[i]+gap)
	}
	return a
}

// x returns the position of a moment. A time that is not on the axis is rounded up to the next moment, or to the end.
func (a axis) x(t history.Time) float64 {
	i, _ := slices.BinarySearch(a.moments, t)
	last := len(a.drawn) - 1
	return axisLeft + (axisRight-axisLeft)*float64(a.drawn[min(i, last)])/float64(max(1, a.drawn[last]))
}

// marks returns labels for as many moments as fit, and the periods that were shortened.
func (a axis) marks() (ticks, breaks []*piece) {
	free := 0.0
	for i, t := range a.moments {
		if x := a.x(t); x >= free {
			ticks, free = append(ticks, &piece{Class: "tick", Text: fmt.Sprintf("%.2fs", t.Seconds()), Left: x}), x+7
		}
		if i > 0 && a.drawn[i]-a.drawn[i-1] < t-a.moments[i-1] {
			left, idle := a.x(a.moments[i-1]), history.Seconds(t-a.moments[i-1])
			breaks = append(breaks, &piece{Class: "idle", Text: "≈ " + idle, Title: idle + " with no change, shortened", Left: left, Width: a.x(t) - left})
		}
	}
	return ticks, breaks
}
