package csi

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/rpc"
	"os"
	"strings"
	"time"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/hashicorp/nomad/api"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// roleVariable is set for the tasks that are to be the plugin, to the name of their host.
const roleVariable = "_NOMAD_E2E_CSI_HOST"

// init takes over if Nomad has started this executable as the plugin. It does not wait for main, since a client that finds
// no socket at its first look waits ten seconds for the next.
func init() {
	if host := os.Getenv(roleVariable); host != "" {
		fmt.Fprintln(os.Stderr, "nomad-e2e: the CSI plugin:", serve(host, os.Getenv("NOMAD_DC"), strings.TrimPrefix(os.Getenv("CSI_ENDPOINT"), "unix://")))
		os.Exit(2)
	}
}

// plugin is both the controller and the node plugin. Nomad calls only the part that a task is registered as.
type plugin struct {
	spec.UnimplementedIdentityServer
	spec.UnimplementedControllerServer
	spec.UnimplementedNodeServer

	host, datacenter string
	storage          *rpc.Client
}

func serve(host, datacenter, socket string) error {
	_ = os.Remove(socket) // a task that is restarted finds its old one
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	storage, err := rpc.Dial("unix", socketPath)
	if err != nil {
		return err
	}
	p, server := &plugin{host: host, datacenter: datacenter, storage: storage}, grpc.NewServer()
	spec.RegisterIdentityServer(server, p)
	spec.RegisterControllerServer(server, p)
	spec.RegisterNodeServer(server, p)
	return server.Serve(listener)
}

// setUpTime is how long it takes to attach, stage or publish a volume. Real storage takes longer, and with no time at all it
// would be chance whether calls that Nomad makes together overlap.
const setUpTime = 100 * time.Millisecond

// do has a call recorded, and does its work on the volume's folder. Like a real plugin, it goes on if the caller gives up.
func (p *plugin) do(r Request, work func(folder string) error) (err error) {
	var grant Grant
	if err := p.storage.Call("Session.Begin", r, &grant); err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	if r.Mode != "" {
		time.Sleep(setUpTime)
	}
	switch time.Sleep(grant.Trouble.Delay); {
	case grant.Trouble.Kind == die:
		os.Exit(1)
	case grant.Trouble.Kind == fail:
		err = errors.New("the volume's parameters have this call fail")
	case work != nil:
		err = work(grant.Folder)
	}
	outcome := Outcome{ID: grant.ID}
	if err != nil {
		outcome.Error = err.Error()
	}
	if err = errors.Join(err, p.storage.Call("Session.End", outcome, nil)); err != nil {
		return status.Error(codes.Internal, err.Error())
	}
	return nil
}

// call describes a call on this host. capability may be nil.
func (p *plugin) call(method, volume string, capability *spec.VolumeCapability) Request {
	r := Request{StorageCall: history.StorageCall{Method: method, Volume: volume, Host: p.host}}
	if capability != nil {
		r.Mode = api.CSIVolumeAccessMode(strings.ReplaceAll(strings.ToLower(capability.GetAccessMode().GetMode().String()), "_", "-"))
	}
	return r
}

func (*plugin) GetPluginInfo(context.Context, *spec.GetPluginInfoRequest) (*spec.GetPluginInfoResponse, error) {
	return &spec.GetPluginInfoResponse{Name: "nomad-e2e", VendorVersion: "1"}, nil
}

func (*plugin) Probe(context.Context, *spec.ProbeRequest) (*spec.ProbeResponse, error) {
	return &spec.ProbeResponse{Ready: wrapperspb.Bool(true)}, nil
}

func (*plugin) GetPluginCapabilities(context.Context, *spec.GetPluginCapabilitiesRequest) (*spec.GetPluginCapabilitiesResponse, error) {
	answer := &spec.GetPluginCapabilitiesResponse{}
	for _, service := range []spec.PluginCapability_Service_Type{spec.PluginCapability_Service_CONTROLLER_SERVICE, spec.PluginCapability_Service_VOLUME_ACCESSIBILITY_CONSTRAINTS} {
		answer.Capabilities = append(answer.Capabilities, &spec.PluginCapability{Type: &spec.PluginCapability_Service_{Service: &spec.PluginCapability_Service{Type: service}}})
	}
	return answer, nil
}
