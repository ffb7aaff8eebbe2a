package csi

import (
	"context"
	"os"

	spec "github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

func (*plugin) ControllerGetCapabilities(context.Context, *spec.ControllerGetCapabilitiesRequest) (*spec.ControllerGetCapabilitiesResponse, error) {
	answer := &spec.ControllerGetCapabilitiesResponse{}
	for _, call := range []spec.ControllerServiceCapability_RPC_Type{
		spec.ControllerServiceCapability_RPC_CREATE_DELETE_VOLUME, spec.ControllerServiceCapability_RPC_PUBLISH_UNPUBLISH_VOLUME,
		spec.ControllerServiceCapability_RPC_PUBLISH_READONLY, spec.ControllerServiceCapability_RPC_EXPAND_VOLUME,
	} {
		answer.Capabilities = append(answer.Capabilities, &spec.ControllerServiceCapability{Type: &spec.ControllerServiceCapability_Rpc{Rpc: &spec.ControllerServiceCapability_RPC{Type: call}}})
	}
	return answer, nil
}

// CreateVolume gives a volume its name for an ID, and makes it accessible from just where it is required to be.
func (p *plugin) CreateVolume(_ context.Context, r *spec.CreateVolumeRequest) (*spec.CreateVolumeResponse, error) {
	call := p.call("CreateVolume", r.GetName(), nil)
	call.Parameters = r.GetParameters()
	volume := &spec.Volume{VolumeId: r.GetName(), CapacityBytes: r.GetCapacityRange().GetRequiredBytes(), AccessibleTopology: r.GetAccessibilityRequirements().GetRequisite()}
	return &spec.CreateVolumeResponse{Volume: volume}, p.do(call, nil)
}

func (p *plugin) ValidateVolumeCapabilities(_ context.Context, r *spec.ValidateVolumeCapabilitiesRequest) (*spec.ValidateVolumeCapabilitiesResponse, error) {
	call := p.call("ValidateVolumeCapabilities", r.GetVolumeId(), nil)
	call.Parameters = r.GetParameters()
	confirmed := &spec.ValidateVolumeCapabilitiesResponse_Confirmed{VolumeCapabilities: r.GetVolumeCapabilities()}
	return &spec.ValidateVolumeCapabilitiesResponse{Confirmed: confirmed}, p.do(call, nil)
}

func (p *plugin) ControllerExpandVolume(_ context.Context, r *spec.ControllerExpandVolumeRequest) (*spec.ControllerExpandVolumeResponse, error) {
	return &spec.ControllerExpandVolumeResponse{CapacityBytes: r.GetCapacityRange().GetRequiredBytes()}, p.do(p.call("ControllerExpandVolume", r.GetVolumeId(), nil), nil)
}

func (p *plugin) DeleteVolume(_ context.Context, r *spec.DeleteVolumeRequest) (*spec.DeleteVolumeResponse, error) {
	return &spec.DeleteVolumeResponse{}, p.do(p.call(history.DeleteStorage, r.GetVolumeId(), nil), os.RemoveAll)
}

func (p *plugin) ControllerPublishVolume(_ context.Context, r *spec.ControllerPublishVolumeRequest) (*spec.ControllerPublishVolumeResponse, error) {
	call := p.call(history.ControllerPublish, r.GetVolumeId(), r.GetVolumeCapability())
	call.Host, call.ReadOnly = r.GetNodeId(), r.GetReadonly()
	return &spec.ControllerPublishVolumeResponse{}, p.do(call, nil)
}

func (p *plugin) ControllerUnpublishVolume(_ context.Context, r *spec.ControllerUnpublishVolumeRequest) (*spec.ControllerUnpublishVolumeResponse, error) {
	call := p.call(history.ControllerUnpublish, r.GetVolumeId(), nil)
	call.Host = r.GetNodeId()
	return &spec.ControllerUnpublishVolumeResponse{}, p.do(call, nil)
}
