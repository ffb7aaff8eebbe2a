package report

import (
	"bytes"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

func draw(t *testing.T, file []byte, involved ...string) *timeline {
	t.Helper()
	log, err := history.Read(bytes.NewReader(file))
	must.NoError(t, err)
	return newTimeline(log, []*finding{{violation("ports", "shared", involved...), 1}})
}

func texts(pieces ...*piece) (all []string) {
	for _, p := range pieces {
		all = append(all, p.Text)
	}
	return all
}

func TestTimeline(t *testing.T) {
	tl := draw(t, overlap(t, "web"), "holder", "taker")
	must.Len(t, 3, tl.Lanes, must.Sprint("nothing happened to s2"))
	c1, c2, s1 := tl.Lanes[0], tl.Lanes[1], tl.Lanes[2]
	must.Eq(t, "5.00s", tl.Ticks[0].Text)
	must.Eq(t, []string{"≈ 53.9s"}, texts(tl.Breaks...))
	must.Eq(t, []string{"ready"}, texts(c1.Status...))
	must.Eq(t, []string{"ready", "disconnected"}, texts(c2.Status...))
	must.Eq(t, []string{"drain", "partition from s1"}, texts(c2.Bands[0][0], c2.Bands[1][0]))
	must.Eq(t, []string{"agent panicked: web"}, texts(s1.Agent.Marks...))

	holder, taker := c1.Allocs[0], c1.Allocs[1]
	must.Eq(t, []string{"running", "told to stop, still running"}, texts(holder.Status...))
	must.Eq(t, []string{"process alive"}, texts(holder.taskRuns()...))
	must.Eq(t, []string{"ran for 100ms (web)"}, texts(taker.taskRuns()...))
	must.Eq(t, []string{"both alive with port 80"}, texts(taker.Conflicts...))
	must.Eq(t, tl.Pins.Marks[0].Left, taker.Conflicts[0].Left, must.Sprint("the client's clock is years out"))
}

func TestTimelineFramesOnlyWhatWasJudged(t *testing.T) {
	must.SliceEmpty(t, draw(t, overlap(t, "web"), "taker").Lanes[0].Allocs[1].Conflicts)
}

func TestLongTimelineStartsWithWhatIsInvolved(t *testing.T) {
	tl := draw(t, crowd(t, 30, maxAllocs+50), "a449")
	must.Eq(t, "a449", tl.Lanes[0].Allocs[0].ID)
	must.Eq(t, 50, tl.Omitted)
}
