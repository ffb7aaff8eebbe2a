package invariant

import (
	"cmp"
	"iter"
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// spans is an interval tree. Finding values by time without a scan keeps judging a long history linear.
type spans[T any] struct {
	items []span[T]
	// reach[i] is the latest end in the subtree whose root is items[i].
	reach []history.Time
	// last caches the latest result, since many queries in a row are about the same moment.
	last *span[[]T]
}

type span[T any] struct {
	from, to history.Time
	value    T
}

func (s *spans[T]) add(from, to history.Time, value T) {
	s.items, s.reach, s.last = append(s.items, span[T]{from, to, value}), nil, nil
}

// during returns the values whose span meets from..to, in the order of their beginnings.
// The caller must not change the result.
func (s *spans[T]) during(from, to history.Time) []T {
	if s == nil {
		return nil
	}
	if s.reach == nil {
		slices.SortStableFunc(s.items, func(a, b span[T]) int { return cmp.Compare(a.from, b.from) })
		s.reach = make([]history.Time, len(s.items))
		s.build(0, len(s.items))
	}
	if s.last == nil || s.last.from != from || s.last.to != to {
		s.last = &span[[]T]{from, to, s.collect(nil, 0, len(s.items), from, to)}
	}
	return s.last.value
}

// all yields every value.
func (s *spans[T]) all() iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, item := range history.Value(s).items {
			if !yield(item.value) {
				return
			}
		}
	}
}

func (s *spans[T]) build(lo, hi int) history.Time {
	if lo == hi {
		return 0
	}
	mid := (lo + hi) / 2
	s.reach[mid] = max(s.items[mid].to, s.build(lo, mid), s.build(mid+1, hi))
	return s.reach[mid]
}

func (s *spans[T]) collect(found []T, lo, hi int, from, to history.Time) []T {
	mid := (lo + hi) / 2
	if lo == hi || s.reach[mid] < from {
		return found
	}
	found = s.collect(found, lo, mid, from, to)
	if item := s.items[mid]; item.from <= to {
		if item.to >= from {
			found = append(found, item.value)
		}
		found = s.collect(found, mid+1, hi, from, to)
	}
	return found
}

// spansBy has an interval tree for each key.
type spansBy[K comparable, T any] map[K]*spans[T]

func (m *spansBy[K, T]) add(key K, from, to history.Time, value T) {
	if *m == nil {
		*m = spansBy[K, T]{}
	}
	s := (*m)[key]
	if s == nil {
		s = &spans[T]{}
		(*m)[key] = s
	}
	s.add(from, to, value)
}

// intervals yields the first and the last moment of each interval in which an object matched.
func intervals[T any](series *history.Series[T], match func(*T) bool) iter.Seq2[history.Time, history.Time] {
	return func(yield func(from, to history.Time) bool) {
		from, matched := history.Time(0), false
		for _, state := range series.States {
			matches := state.Value != nil && match(state.Value)
			if matches && !matched {
				from = state.At
			} else if matched && !matches && !yield(from, state.At-1) {
				return
			}
			matched = matches
		}
		if matched {
			yield(from, history.Forever)
		}
	}
}

// until returns the moment from which an object never matches again.
func until[T any](series *history.Series[T], match func(*T) bool) history.Time {
	end := history.Forever
	for _, state := range slices.Backward(series.States) {
		if state.Value != nil && match(state.Value) {
			break
		}
		end = state.At
	}
	return end
}
