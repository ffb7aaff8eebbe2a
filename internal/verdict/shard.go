package verdict

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// maxShards keeps a typing error from making the gate list millions of missing shards.
const maxShards = 1000

// Shard is the Kth of N parts of a run. The zero value is a whole run.
type Shard struct{ K, N int }

func (s Shard) String() string { return fmt.Sprintf("%d/%d", s.K, s.N) }

// MarshalText writes K/N.
func (s Shard) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads K/N.
func (s *Shard) UnmarshalText(text []byte) error {
	before, after, _ := strings.Cut(string(text), "/")
	k, kErr := strconv.Atoi(strings.TrimSpace(before))
	n, nErr := strconv.Atoi(strings.TrimSpace(after))
	if kErr != nil || nErr != nil || k < 1 || k > n || n > maxShards {
		return fmt.Errorf("%.40q is no shard: write K/N, such as 2/4, with K from 1 to N and N at most %d", text, maxShards)
	}
	*s = Shard{k, n}
	return nil
}

// shardProblems says which shards of a binary's runs are missing, or there more than once.
func shardProblems(runs []*Run) (problems []string) {
	sharded := where(runs, func(r *Run) bool { return r.Shard != Shard{} })
	together := func(a, b *Run) bool { return a.Nomad.Same(b.Nomad) && a.setting() == b.setting() }
	for i, first := range sharded {
		if slices.ContainsFunc(sharded[:i], func(earlier *Run) bool { return together(earlier, first) }) {
			continue
		}
		folders := map[int][]string{}
		for _, run := range where(sharded, func(r *Run) bool { return together(r, first) }) {
			if run.Shard.N != first.Shard.N {
				problems = append(problems, fmt.Sprintf("the shard %s in %s does not go with the shard %s in %s", run.Shard, run.Dir, first.Shard, first.Dir))
				continue
			}
			folders[run.Shard.K] = append(folders[run.Shard.K], run.Dir)
		}
		for shard := (Shard{1, first.Shard.N}); shard.K <= shard.N; shard.K++ {
			if in := folders[shard.K]; len(in) == 0 {
				problems = append(problems, fmt.Sprintf("the shard %s of %s is missing", shard, first.Label()))
			} else if len(in) > 1 {
				problems = append(problems, fmt.Sprintf("the shard %s of %s is there more than once: in %s", shard, first.Label(), strings.Join(in, " and ")))
			}
		}
	}
	return problems
}
