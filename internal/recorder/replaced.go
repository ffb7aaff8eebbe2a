package recorder

import (
	"context"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// listTimeout allows for a leader that is taking up its duties again after a restore.
const listTimeout = time.Minute

// Wiped tells the recorder that every server has lost its data, and that none has started since.
// The new cluster counts its indexes from the start.
func (r *Recorder) Wiped() {
	r.follow(func(*merger) error {
		r.journal.Add(replacedBy("the loss of every server's data")...)
		return nil
	})
	<-r.merger().begun
}

// Restored tells the recorder that a leader has restored a snapshot. No event tells what that holds, so it is listed.
func (r *Recorder) Restored(leader *api.Client) {
	r.follow(func(m *merger) error {
		ctx, cancel := context.WithTimeout(m.ctx, listTimeout)
		defer cancel()
		for {
			l := listing{ctx: ctx, server: leader, scope: m.scope}
			if index, err := l.listAtOneIndex(); err == nil {
				m.first, m.listed = index, index
				r.journal.Add(append(replacedBy("a restored snapshot"), l.records...)...)
				return nil
			} else if ctx.Err() != nil {
				return err
			}
			time.Sleep(redialInterval)
		}
	})
}

// replacedBy returns the record, and a step that shows it in reports.
func replacedBy(cause string) []history.Record {
	return []history.Record{{Replaced: &history.Replaced{By: cause}}, {Mark: &history.Mark{Kind: history.Step, Text: "the servers' state was replaced by " + cause}}}
}
