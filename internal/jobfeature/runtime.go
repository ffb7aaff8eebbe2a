package jobfeature

import (
	"cmp"
	"fmt"

	"github.com/hashicorp/hcl/v2/hclwrite"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/runtimes"
)

// runtimeFeatures each need a runtime of the cluster's. They come last, since they change what the others have added.
var runtimeFeatures = []Feature{
	{Name: "csi_volume", Choices: of("single single shared readers slow flaky"), Runtime: "csi", Needs: &release.CSIPluginOnHost, Root: true, Share: .4, Racy: of("flaky"), add: func(s *spec, _ string) {
		volume := s.CSIVolume()
		readOnly := volume.Mode == readers
		s.group.add("volume", "stored").set("type", "csi").set("source", volume.ID).set("access_mode", volume.Mode).set("attachment_mode", "file-system").set("read_only", readOnly)
		s.task.set("driver", "exec").add("volume_mount").set("volume", "stored").set("destination", "/mnt/stored").set("read_only", readOnly)
	}},
	{Name: "bridge", Choices: of("plain mapped"), Runtime: "bridge", Root: true, Share: .35, add: func(s *spec, choice string) {
		if s.group.block("network").set("mode", "bridge"); choice == "mapped" {
			s.port().set("to", 8080)
		}
	}},
	{Name: "container", Choices: of("docker"), Runtime: "docker", Root: true, Share: .45, add: func(s *spec, driver string) {
		// With no init, the task would be the container's first process, and ignore its kill signal.
		config := s.task.set("driver", driver).block("config").set("image", runtimes.Image).set("init", true)
		if network := s.group.FirstMatchingBlock("network", nil); network != nil && network.Body().FirstMatchingBlock("port", []string{"http"}) != nil {
			config.set("ports", []string{"http"})
		}
	}},
}

const readers = "multi-node-reader-only"

// OneWriter is one more choice of csi_volume, for a volume with any number of readers beside its writer.
const OneWriter = "one-writer"

// CSIVolume is a volume of the harness's CSI plugin.
type CSIVolume struct {
	ID, Mode string
	// Parameters can have the plugin be slow, or fail.
	Parameters map[string]string
}

// CSIVolume returns the one that the feature csi_volume asks for. Jobs with the same slot and choice share it.
func (j Job) CSIVolume() CSIVolume {
	choice := j.Features["csi_volume"]
	// Nomad refuses a group of several that asks for a volume with one writer.
	if choice != "readers" && number(j.Features["count"]) > 1 {
		choice = "shared"
	}
	return CSIVolume{
		ID:   fmt.Sprint(choice, "-", j.Slot),
		Mode: cmp.Or(map[string]string{"shared": "multi-node-multi-writer", "readers": readers, OneWriter: "multi-node-single-writer"}[choice], "single-node-writer"),
		Parameters: map[string]map[string]string{
			"slow":  {history.NodeStage: "slow 500ms", history.ControllerUnpublish: "slow 500ms"},
			"flaky": {history.NodePublish: "fail 1", history.ControllerUnpublish: "fail 1"},
		}[choice],
	}
}

// HCL writes it for "nomad volume create".
func (v CSIVolume) HCL() []byte {
	file := hclwrite.NewEmptyFile()
	volume := body{file.Body()}.set("type", "csi").set("id", v.ID).set("name", v.ID).set("plugin_id", history.StoragePlugin)
	volume.add("capability").set("access_mode", v.Mode).set("attachment_mode", "file-system")
	if v.Parameters != nil {
		volume.set("parameters", v.Parameters)
	}
	return hclwrite.Format(file.Bytes())
}

// Runtimes returns those that the job's features need, as a repro file's with= names them.
func (j Job) Runtimes() (names []string) {
	for _, f := range runtimeFeatures {
		if j.Features[f.Name] != "" {
			names = append(names, f.Runtime)
		}
	}
	return names
}
