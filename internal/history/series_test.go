package history

import (
	"testing"

	"github.com/shoenig/test/must"
)

func TestSeries(t *testing.T) {
	s := &Series[int]{[]State[int]{{10, new(1)}, {20, new(2)}, {30, new(4)}, {40, nil}, {50, new(6)}}}
	even := func(n *int) bool { return *n%2 == 0 }

	for at, want := range map[Time][2]int{9: {0, 0}, 10: {1, 1}, 29: {2, 2}, 40: {0, 4}, Forever: {6, 6}} {
		must.Eq(t, want, [2]int{Value(s.At(at)), Value(s.Known(at))}, must.Sprint("at ", at))
	}
	for _, c := range []struct {
		from, to     Time
		ever, always bool
	}{
		{0, 9, false, false}, {0, 19, false, false}, {15, 20, true, false}, {20, 39, true, true},
		{25, 25, true, true}, {30, 40, true, false}, {40, 49, false, false}, {30, 50, true, false},
	} {
		must.Eq(t, []bool{c.ever, c.always}, []bool{s.Ever(c.from, c.to, even), s.Always(c.from, c.to, even)}, must.Sprint(c))
	}
	must.SliceEmpty(t, s.Between(50, 10))

	first, ok := s.When(even)
	must.True(t, ok)
	must.Eq(t, []Time{20, 20, 50, 30}, []Time{first, s.Since(35, even), s.Since(60, even), s.Changed(35)})

	var none *Series[int]
	must.Nil(t, none.Last())
	must.False(t, none.Ever(0, Forever, even) || none.Always(0, 1, even))
}

func TestTableKeepsTimeInOrder(t *testing.T) {
	var table Table[string, int]
	table.add("never seen", 5, nil)
	table.add("a", 20, new(1))
	table.add("a", 10, new(2))
	must.Len(t, 1, table.All)
	must.Nil(t, table.Get("a").At(15))
	must.Eq(t, 2, *table.Get("a").At(20))
}
