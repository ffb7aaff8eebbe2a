package runtimes

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/moby/moby/client"

	"github.com/nomade2e/nomad-e2e/internal/host"
)

const (
	engineDir = host.Dir + "/docker"
	engineLog = engineDir + "/engine.log"
	// Nomad and the docker command speak to publicSocket, where the harness passes their requests on to engineSocket.
	publicSocket = "/run/docker.sock"
	engineSocket = "/run/docker/engine.sock"

	startTimeout = 90 * time.Second
)

//go:embed start-docker.sh
var startScript string

// The plugins that are left out take time to start, or write outside /var/lib.
const containerdConfig = `version = 2
disabled_plugins = [
  "io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs",
  "io.containerd.snapshotter.v1.btrfs", "io.containerd.snapshotter.v1.devmapper", "io.containerd.snapshotter.v1.zfs",
]
root = "` + engineDir + `/containerd"
`

type daemonConfig struct {
	Hosts      []string `json:"hosts"`
	DataRoot   string   `json:"data-root"`
	PIDFile    string   `json:"pidfile"`
	Containerd string   `json:"containerd"`
	// The host has no systemd, whatever the machine has.
	ExecOpts []string `json:"exec-opts"`
	KeyPath  string   `json:"deprecated-key-path,omitempty"`
}

// writesKey reports whether the engine is so old that it writes a key, by default into the machine's /etc/docker.
// Newer ones refuse the setting for that.
var writesKey = sync.OnceValue(func() bool {
	var major int
	version, _ := exec.Command(program("dockerd"), "--version").Output() // if it cannot run, its start says why
	_, _ = fmt.Sscanf(string(version), "Docker version %d", &major)
	return major < 23
})

// engine is the Docker engine of one host.
type engine struct {
	host   *host.Local
	client *client.Client
	pull   Puller
	proxy  http.Server
	// hasImages is set once our own have been loaded. They outlast a reboot.
	hasImages bool
}

func newEngine(h *host.Local, pull Puller) (*engine, error) {
	config := daemonConfig{
		Hosts: []string{"unix://" + engineSocket}, DataRoot: engineDir + "/data", PIDFile: "/run/docker/dockerd.pid",
		Containerd: "/run/containerd/containerd.sock", ExecOpts: []string{"native.cgroupdriver=cgroupfs"},
	}
	if writesKey() {
		config.KeyPath = engineDir + "/key.json"
	}
	text, err := json.Marshal(config)
	err = errors.Join(err, h.WriteFile("docker/daemon.json", text), h.WriteFile("docker/containerd.toml", []byte(containerdConfig)), h.AddProgram("start-docker", startScript))
	for _, name := range strings.Fields("dockerd docker docker-proxy docker-init containerd containerd-shim-runc-v2 runc") {
		// Debian's docker-init is a link to /usr/bin/tini-static, which leads nowhere if the packages were only unpacked.
		if path := cmp.Or(program(name), program(map[string]string{"docker-init": "tini-static"}[name])); path != "" {
			err = errors.Join(err, h.LinkProgram(name, path))
		}
	}
	if err != nil {
		return nil, err
	}

	e := &engine{host: h, pull: pull}
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return h.DialUnix(ctx, engineSocket) }
	if e.client, err = client.New(client.WithHost("unix://"+engineSocket), client.WithDialContext(dial)); err != nil {
		return nil, err
	}
	listener, err := h.ListenUnix(publicSocket)
	if err != nil {
		return nil, err
	}
	e.proxy.Handler = e.handler(&http.Transport{DialContext: dial, IdleConnTimeout: time.Second})
	go func() { _ = e.proxy.Serve(listener) }() // until it is closed
	return e, nil
}

// handler passes on every request but a pull, since the engine has no route to a registry. Catching the request serves
// any way in which a job can name an image, and also the tag latest, which Nomad pulls even if the engine has it.
func (e *engine) handler(transport http.RoundTripper) http.Handler {
	forward := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: "docker"}) },
		Transport: transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		// An engine that is down gives no answer, not a wrong one.
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		repository, tag := r.URL.Query().Get("fromImage"), r.URL.Query().Get("tag")
		if !strings.HasSuffix(r.URL.Path, "/images/create") || repository == "" {
			forward.ServeHTTP(w, r)
			return
		}
		var answer struct {
			Status  string `json:"status,omitempty"`
			Message string `json:"message,omitempty"`
		}
		w.Header().Set("Content-Type", "application/json")
		if err := e.fetch(r.Context(), reference(repository, tag)); err != nil {
			answer.Message = err.Error()
			w.WriteHeader(http.StatusNotFound)
		} else {
			answer.Status = "Status: Image is up to date for " + repository
		}
		_ = json.NewEncoder(w).Encode(answer) // the caller may have gone
	})
}

func reference(repository, tag string) string {
	switch {
	case tag == "":
		return repository
	case strings.Contains(tag, ":"):
		return repository + "@" + tag
	}
	return repository + ":" + tag
}

func (e *engine) fetch(ctx context.Context, image string) error {
	if IsOurs(image) {
		return e.loadOurs(ctx)
	}
	path, err := e.pull(ctx, image)
	if err != nil {
		return err
	}
	archive, err := os.Open(path)
	if err != nil {
		return err
	}
	defer archive.Close()
	return e.load(ctx, archive)
}

func (e *engine) loadOurs(ctx context.Context) error {
	archive, err := ourImages()
	if err != nil {
		return err
	}
	return e.load(ctx, strings.NewReader(archive))
}

func (e *engine) load(ctx context.Context, archive io.Reader) error {
	answer, err := e.client.ImageLoad(ctx, archive, client.ImageLoadWithQuiet(true))
	if err != nil {
		return err
	}
	defer answer.Close()
	// The engine reports a failure in the stream, after its status 200.
	for messages := json.NewDecoder(answer); messages.More(); {
		var message struct{ Error string }
		if err := messages.Decode(&message); err != nil {
			return err
		} else if message.Error != "" {
			return errors.New(message.Error)
		}
	}
	return nil
}

func (e *engine) answers(ctx context.Context) bool {
	_, err := e.client.Ping(ctx, client.PingOptions{})
	return err == nil
}

func (e *engine) start(ctx context.Context) error {
	if e.answers(ctx) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	_, err := e.host.Run(ctx, "start-docker")
	for polls := 1; err == nil && !e.answers(ctx); polls++ {
		time.Sleep(50 * time.Millisecond)
		if err = ctx.Err(); err == nil && polls%40 == 0 {
			_, err = e.host.Run(ctx, "/bin/busybox pidof dockerd")
		}
	}
	if err != nil {
		tail, _ := e.host.Run(context.WithoutCancel(ctx), "tail -n 3 "+engineLog) // there may be no log yet
		return fmt.Errorf("the Docker engine does not start: %w; its log ends: %s", err, strings.TrimSpace(tail))
	}
	if !e.hasImages {
		err = e.loadOurs(ctx)
		e.hasImages = err == nil
	}
	return err
}

func (e *engine) close() {
	_ = e.proxy.Close() // it only closes sockets
	_ = e.client.Close()
}
