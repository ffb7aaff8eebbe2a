package invariant

import (
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var callNames = map[string]string{
	"attach": history.ControllerPublish, "stage": history.NodeStage, "publish": history.NodePublish,
	"unpublish": history.NodeUnpublish, "unstage": history.NodeUnstage, "detach": history.ControllerUnpublish, "delete": history.DeleteStorage,
}

// begin has the plugin get a call about the volume "data" for an allocation, and returns its end.
func (s *story) begin(name, id string) (end func()) {
	call := history.StorageCall{ID: len(s.StorageCalls.All) + 1, Method: callNames[name], Volume: "data", Host: s.Allocs.Get(id).First().NodeName, Mode: "single-node-writer"}
	if strings.HasSuffix(name, "publish") {
		call.AllocID = id
	}
	s.add(history.Record{Storage: new(call)})
	return func() {
		call.Done = true
		s.add(history.Record{Storage: &call})
	}
}

func (s *story) calls(id, names string) {
	for name := range strings.FieldsSeq(names) {
		s.begin(name, id)()
	}
}

func (s *story) claims(writers ...string) {
	s.add(history.Record{CSIVolume: &history.CSIVolume{CSIKey: history.CSIKey{Namespace: "default", ID: "data"}, ExternalID: "data", PluginID: history.StoragePlugin, Schedulable: true, Writers: writers}})
}

// withStorage runs the plugin on two nodes, and places a on c1 with a volume that it has yet to get.
func withStorage(steps func(*story)) func(*story) {
	return func(s *story) {
		s.about("plugin").register(counting(2))
		for i, node := range []string{"c1", "c2"} {
			s.run("p"+node, node, instance(i))
			s.node(node, func(n *history.Node) {
				n.CSINodePlugins = map[string]history.CSIPlugin{history.StoragePlugin: {AllocID: "p" + node, Healthy: true}}
				n.CSIControllerPlugins = n.CSINodePlugins
			})
		}
		s.claims()
		s.about("web").register(func(_ *api.Job, g *api.TaskGroup) {
			g.Volumes = map[string]*api.VolumeRequest{"data": {Type: "csi", Source: "data", AccessMode: "single-node-writer"}}
			g.Tasks[0].VolumeMounts = []*api.VolumeMount{{Volume: new("data"), Destination: new("/data")}}
		})
		s.after(time.Minute).place("a", "c1")
		steps(s)
		s.after(2 * time.Minute).settle()
	}
}

// mounted is withStorage for an allocation that runs, and sees some volume's data.
func mounted(volume string, steps func(*story)) func(*story) {
	return withStorage(func(s *story) {
		s.calls("a", "attach stage publish")
		s.claims("a")
		s.start("a", func(p *history.Process) { p.Mounts = []history.Mount{{Path: "/data", Storage: volume}} })
		s.inspect("a")
		steps(s)
	})
}

func TestVolumeCallsSafe(t *testing.T) {
	ended := func(names string) func(*story) {
		return mounted("data", func(s *story) { s.end("a", complete); s.calls("a", names) })
	}
	another := func(node, names string) func(*story) {
		return func(s *story) { s.place("b", node); s.calls("b", names) }
	}
	check(t, volumeCallsSafe,
		holds("the whole life", ended("unpublish unstage detach delete")),
		holds("each call twice", ended("unpublish unpublish unstage unstage detach detach")),
		broken("no attachment", "not attached", withStorage(func(s *story) { s.calls("a", "stage") })),
		broken("no staging", "not staged", withStorage(func(s *story) { s.calls("a", "attach publish") })),
		broken("under a task", "still ran", mounted("data", func(s *story) { s.calls("a", "unpublish") })),
		broken("unstaged first", "still published", ended("unstage")),
		broken("detached first", "still mounted", ended("detach unpublish unstage")),
		broken("deleted first", "attached to c1", ended("unpublish unstage delete")),
		broken("two nodes", "allows one node", mounted("data", another("c2", "attach"))),
		broken("two writers", "allows one writer", mounted("data", another("c1", "publish"))),
		holds("a lost node is fenced", mounted("data", func(s *story) { s.lose("a"); s.calls("a", "detach"); another("c2", "attach stage publish")(s) })),
		holds("a lost allocation is fenced once its node is back", mounted("data", func(s *story) { s.lose("a")(); s.node("c1", ready); s.calls("a", "unpublish") })),
		broken("staged before a reboot", "not staged", mounted("data", func(s *story) { s.fault("reboot", "c1")(); s.exit("a"); s.calls("a", "attach publish") })),
		broken("two at once", "under way", withStorage(func(s *story) { s.calls("a", "attach"); defer s.begin("stage", "a")(); s.calls("a", "stage") })),
		holds("one each for a plugin and its successor", withStorage(func(s *story) {
			s.calls("a", "attach")
			defer s.begin("stage", "a")()
			s.StorageCalls.All[1].First().Plugin = 1
			s.calls("a", "stage")
		})),
	)
}

func TestVolumesFollowAllocs(t *testing.T) {
	ended := func(names string, writers ...string) func(*story) {
		return mounted("data", func(s *story) { s.end("a", complete); s.calls("a", names); s.claims(writers...) })
	}
	check(t, volumesFollowAllocs,
		holds("it runs", mounted("data", nothing)),
		broken("other data", "something else at /data", mounted("other", nothing)),
		broken("no claim", "has no claim", mounted("data", func(s *story) { s.claims() })),
		holds("all is given up", ended("unpublish unstage detach")),
		broken("the claim stays", "release of the claim", ended("unpublish unstage detach", "a")),
		broken("it stays attached", "the detachment", ended("unpublish unstage")),
		broken("it stays mounted", "the unmounting", ended("detach")),
		broken("it never gets a free volume", "which are free", withStorage(nothing)),
		holds("it waits for another", mounted("data", func(s *story) { s.place("b", "c2") })),
	)
}
