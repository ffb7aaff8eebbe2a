package csi

import (
	"io"
	"testing"
	"time"

	"github.com/shoenig/test"
	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

func TestParametersMakeTrouble(t *testing.T) {
	journal := history.NewJournal(io.Discard, history.Header{}, nil)
	session := &Session{storage: NewStorage(t.TempDir(), journal), open: map[int]history.StorageCall{}}
	begin := func(method, volume string, parameters map[string]string) (grant Grant, err error) {
		err = session.Begin(Request{history.StorageCall{Method: method, Volume: volume}, parameters}, &grant)
		return grant, err
	}
	created, err := begin("CreateVolume", "data", map[string]string{history.NodeStage: "fail 1", history.NodePublish: "slow 2s", "type": "gp3"})
	must.NoError(t, err)
	must.Eq(t, "data", VolumeAt(created.Folder))

	for _, c := range []struct {
		method string
		want   Trouble
	}{{history.NodeStage, Trouble{Kind: fail}}, {history.NodeStage, Trouble{}}, {history.NodePublish, Trouble{slow, 2 * time.Second, -1}}, {history.NodeUnstage, Trouble{}}} {
		grant, err := begin(c.method, "data", nil)
		must.NoError(t, err)
		test.Eq(t, c.want, grant.Trouble)
	}
	must.Eq(t, 5, history.Ask(journal, func(l *history.Log) int { return len(l.StorageCalls.All) }))

	_, err = begin("CreateVolume", "other", map[string]string{history.NodeStage: "fail"})
	must.ErrorContains(t, err, `the parameter NodeStageVolume: "fail" is not such as`)
	// Deleting such a volume would remove a folder that is not its own.
	for _, name := range []string{"", ".", "..", "../c1", "a/b"} {
		_, err = begin(history.DeleteStorage, name, nil)
		test.ErrorContains(t, err, "cannot name a volume")
	}
}
