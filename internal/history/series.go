package history

import (
	"math"
	"slices"
	"sort"
)

// Forever is later than everything in a history.
const Forever Time = math.MaxInt64

// State is a value, and when it took effect. Value is nil once the object is gone.
type State[T any] struct {
	At    Time
	Value *T
}

// Series is the life of one object. One that is in a Table has at least one state, and the first is not nil.
type Series[T any] struct {
	States []State[T]
}

// At returns the object as it was at t: nil before it existed, and once it is gone.
func (s *Series[T]) At(t Time) *T {
	if i := s.after(t); i > 0 {
		return s.States[i-1].Value
	}
	return nil
}

// Known is like At, but returns the last state of an object that is gone.
func (s *Series[T]) Known(t Time) *T {
	for i := s.after(t) - 1; i >= 0; i-- {
		if value := s.States[i].Value; value != nil {
			return value
		}
	}
	return nil
}

// First returns the object as it was created.
func (s *Series[T]) First() *T { return s.States[0].Value }

// Last returns the latest state in which the object existed.
func (s *Series[T]) Last() *T { return s.Known(Forever) }

// Born returns when the object was first seen.
func (s *Series[T]) Born() Time { return s.States[0].At }

// Between returns the states that were in effect at some moment from from to to.
func (s *Series[T]) Between(from, to Time) []State[T] {
	if s == nil {
		return nil
	}
	end := s.after(to)
	return s.States[min(max(0, s.after(from)-1), end):end]
}

// Ever reports whether the object existed and matched at some moment from from to to.
func (s *Series[T]) Ever(from, to Time, match func(*T) bool) bool {
	return slices.ContainsFunc(s.Between(from, to), func(state State[T]) bool { return state.Value != nil && match(state.Value) })
}

// Always reports whether the object existed and matched all the time from from to to.
func (s *Series[T]) Always(from, to Time, match func(*T) bool) bool {
	return s.At(from) != nil && s.At(to) != nil &&
		!slices.ContainsFunc(s.Between(from, to), func(state State[T]) bool { return state.Value == nil || !match(state.Value) })
}

// When returns the first moment at which the object matched.
func (s *Series[T]) When(match func(*T) bool) (Time, bool) {
	for _, state := range s.States {
		if state.Value != nil && match(state.Value) {
			return state.At, true
		}
	}
	return 0, false
}

// Since returns the moment from which the object, which matches at t, has matched.
func (s *Series[T]) Since(t Time, match func(*T) bool) Time {
	since := t
	for i := s.after(t) - 1; i >= 0 && s.States[i].Value != nil && match(s.States[i].Value); i-- {
		since = s.States[i].At
	}
	return since
}

// Changed returns the moment of the latest change up to t.
func (s *Series[T]) Changed(t Time) Time { return s.States[max(0, s.after(t)-1)].At }

func (s *Series[T]) after(t Time) int {
	if s == nil {
		return 0
	}
	return sort.Search(len(s.States), func(i int) bool { return s.States[i].At > t })
}

func (s *Series[T]) add(at Time, value *T) {
	if n := len(s.States); n > 0 {
		at = max(at, s.States[n-1].At)
	}
	s.States = append(s.States, State[T]{at, value})
}

// Table holds the objects of one kind.
type Table[K comparable, T any] struct {
	// All is in order of appearance.
	All  []*Series[T]
	byID map[K]*Series[T]
}

// Get returns an object's series, or nil.
func (t *Table[K, T]) Get(id K) *Series[T] { return t.byID[id] }

func (t *Table[K, T]) add(id K, at Time, value *T) (series *Series[T], isNew bool) {
	series = t.byID[id]
	if series == nil {
		if value == nil {
			return nil, false
		}
		if t.byID == nil {
			t.byID = map[K]*Series[T]{}
		}
		series, isNew = &Series[T]{}, true
		t.byID[id] = series
		t.All = append(t.All, series)
	}
	series.add(at, value)
	return series, isNew
}
