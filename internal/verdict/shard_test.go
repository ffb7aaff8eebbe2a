package verdict

import (
	"fmt"
	"testing"

	"github.com/shoenig/test/must"
)

func TestReadingAShard(t *testing.T) {
	var s Shard
	must.NoError(t, s.UnmarshalText([]byte(" 2 / 4 ")))
	must.Eq(t, Shard{2, 4}, s)
	for _, text := range []string{"", "2", "0/4", "5/4", "-1/4", "1/0", "a/b", "1/2/3", "1/99999999999"} {
		must.ErrorContains(t, s.UnmarshalText([]byte(text)), "write K/N", must.Sprint(text))
	}
}

func TestGateOnShards(t *testing.T) {
	for _, c := range []struct {
		shards []Shard
		status int
		says   string
	}{
		{shards: []Shard{{2, 2}, {1, 2}}},
		{shards: []Shard{{1, 2}, {2, 2}, {}}},
		{[]Shard{{1, 3}, {3, 3}}, 2, "the shard 2/3 of part0 is missing"},
		{[]Shard{{1, 2}, {2, 2}, {2, 2}}, 2, "the shard 2/2 of part0 is there more than once: in part1 and part2"},
		{[]Shard{{1, 2}, {2, 2}, {1, 3}}, 2, "the shard 1/3 in part2 does not go with the shard 1/2"},
	} {
		var runs []*Run
		for i, shard := range c.shards {
			run := runOf("1.11.3", passed)
			run.Shard, run.Dir = shard, fmt.Sprint("part", i)
			runs = append(runs, run)
		}
		mustDecide(t, Gate{Required: []string{scenario}}.decide(runs, nil), c.status, c.says)
	}
}
