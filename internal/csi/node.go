package csi

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"

	spec "github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/sandbox"
)

func (*plugin) NodeGetCapabilities(context.Context, *spec.NodeGetCapabilitiesRequest) (*spec.NodeGetCapabilitiesResponse, error) {
	stages := &spec.NodeServiceCapability_RPC{Type: spec.NodeServiceCapability_RPC_STAGE_UNSTAGE_VOLUME}
	return &spec.NodeGetCapabilitiesResponse{Capabilities: []*spec.NodeServiceCapability{{Type: &spec.NodeServiceCapability_Rpc{Rpc: stages}}}}, nil
}

func (p *plugin) NodeGetInfo(context.Context, *spec.NodeGetInfoRequest) (*spec.NodeGetInfoResponse, error) {
	return &spec.NodeGetInfoResponse{NodeId: p.host, AccessibleTopology: &spec.Topology{Segments: map[string]string{"host": p.host, "datacenter": p.datacenter}}}, nil
}

func (p *plugin) NodeStageVolume(_ context.Context, r *spec.NodeStageVolumeRequest) (*spec.NodeStageVolumeResponse, error) {
	call := p.call(history.NodeStage, r.GetVolumeId(), r.GetVolumeCapability())
	call.Staging = r.GetStagingTargetPath()
	return &spec.NodeStageVolumeResponse{}, p.do(call, func(folder string) error { return bind(folder, call.Staging, false) })
}

func (p *plugin) NodeUnstageVolume(_ context.Context, r *spec.NodeUnstageVolumeRequest) (*spec.NodeUnstageVolumeResponse, error) {
	call := p.call(history.NodeUnstage, r.GetVolumeId(), nil)
	call.Staging = r.GetStagingTargetPath()
	return &spec.NodeUnstageVolumeResponse{}, p.do(call, func(string) error { return unbind(call.Staging) })
}

// NodePublishVolume mounts whatever is at the staging path, so a task gets an empty folder if its volume is not staged.
func (p *plugin) NodePublishVolume(_ context.Context, r *spec.NodePublishVolumeRequest) (*spec.NodePublishVolumeResponse, error) {
	call := p.call(history.NodePublish, r.GetVolumeId(), r.GetVolumeCapability())
	call.Staging, call.AllocID, call.ReadOnly = r.GetStagingTargetPath(), allocIn(r.GetTargetPath()), r.GetReadonly()
	return &spec.NodePublishVolumeResponse{}, p.do(call, func(string) error { return bind(call.Staging, r.GetTargetPath(), call.ReadOnly) })
}

func (p *plugin) NodeUnpublishVolume(_ context.Context, r *spec.NodeUnpublishVolumeRequest) (*spec.NodeUnpublishVolumeResponse, error) {
	call := p.call(history.NodeUnpublish, r.GetVolumeId(), nil)
	call.AllocID = allocIn(r.GetTargetPath())
	return &spec.NodeUnpublishVolumeResponse{}, p.do(call, func(string) error {
		if err := unbind(r.GetTargetPath()); err != nil {
			return err
		}
		return os.RemoveAll(r.GetTargetPath())
	})
}

var targetPath = regexp.MustCompile(`/per-alloc/([^/]+)/|$`)

func allocIn(target string) string { return targetPath.FindStringSubmatch(target)[1] }

func isMounted(path string) bool {
	mounts, _ := os.ReadFile("/proc/self/mountinfo") // every host has one
	return strings.Contains(string(mounts), " "+strings.ReplaceAll(path, " ", `\040`)+" ")
}

// bind and unbind succeed if their work is done already, as the specification asks of each call.
func bind(source, target string, readOnly bool) error {
	if isMounted(target) {
		return nil
	}
	err := os.MkdirAll(target, 0o755)
	if err == nil {
		err = busybox("mount", "-o", "bind", source, target)
	}
	if err == nil && readOnly {
		err = busybox("mount", "-o", "remount,bind,ro", target)
	}
	return err
}

func unbind(target string) error {
	if !isMounted(target) {
		return nil
	}
	return busybox("umount", target)
}

func busybox(args ...string) error {
	if output, err := exec.Command(sandbox.Busybox, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, strings.TrimSpace(string(output)))
	}
	return nil
}
