package runner

import (
	"context"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/target"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// fullTarget never has room.
type fullTarget struct{ target.Target }

func (fullTarget) Admit(ctx context.Context, _ release.Binary, _ cluster.Needs, _ time.Duration) (target.Slot, error) {
	<-ctx.Done()
	return nil, context.Cause(ctx)
}

func TestACaseThatIsStillQueuedAtItsDeadlineIsGivenUp(t *testing.T) {
	s := &Session{work: t.Context(), target: fullTarget{}}
	_, err := s.admit(new(verdict.Run), Case{StartBy: time.Now()})
	must.ErrorIs(t, err, context.DeadlineExceeded)
}
