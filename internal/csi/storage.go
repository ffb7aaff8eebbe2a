// Package csi is a small real CSI plugin, and the storage system behind it.
//
// The plugin is this executable, run by Nomad as a task on each client. The storage system lives in the harness, and is told
// of each call over a Unix socket, which no partition cuts. It does whatever it is asked, also where a real one would
// refuse, so that the invariants can judge the calls.
package csi

import (
	"errors"
	"fmt"
	"net"
	"net/rpc"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/host"
)

const (
	socketPath = "/run/storage.sock"
	// folderName is that of the folder that has one for each volume.
	folderName = "csi-storage"
)

// VolumeAt returns the ID of the volume whose data is in a folder, or nothing.
func VolumeAt(folder string) string {
	if filepath.Base(filepath.Dir(folder)) != folderName {
		return ""
	}
	return filepath.Base(folder)
}

// Storage is the storage system of one cluster.
type Storage struct {
	dir     string
	journal *history.Journal

	mu        sync.Mutex
	listeners []net.Listener
	// calls and sessions count those so far.
	calls, sessions int
	// troubles is by volume and method.
	troubles map[[2]string]*Trouble
}

// NewStorage keeps its volumes below a folder that all hosts can see.
func NewStorage(dir string, journal *history.Journal) *Storage {
	return &Storage{dir: filepath.Join(dir, folderName), journal: journal, troubles: map[[2]string]*Trouble{}}
}

// Connect lets the plugins on a host reach the storage system.
func (s *Storage) Connect(h *host.Local) error {
	listener, err := h.ListenUnix(socketPath)
	if err != nil {
		return err
	}
	s.listeners = append(s.listeners, listener)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go s.serve(conn)
		}
	}()
	return nil
}

// Close takes no more connections. Those that are open end with their plugins.
func (s *Storage) Close() {
	for _, listener := range s.listeners {
		_ = listener.Close() // it only closes a socket
	}
}

func (s *Storage) serve(conn net.Conn) {
	s.mu.Lock()
	s.sessions++
	number := s.sessions
	s.mu.Unlock()
	session, server := &Session{storage: s, number: number, open: map[int]history.StorageCall{}}, rpc.NewServer()
	_ = server.Register(session) // its methods have the right form
	server.ServeConn(conn)
	for _, call := range session.open {
		call.Done, call.Error, call.Lost = true, "the plugin ended", call.Trouble != die
		s.journal.Add(history.Record{Storage: &call})
	}
}

// Session is the connection of one plugin process. Its methods are called through net/rpc.
type Session struct {
	storage *Storage
	number  int
	open    map[int]history.StorageCall
}

// Request is a call that a plugin has had. Parameters are those of a volume that is being created or registered.
type Request struct {
	history.StorageCall
	Parameters map[string]string
}

// Grant tells a plugin how to go on with a call.
type Grant struct {
	ID      int
	Folder  string
	Trouble Trouble
}

// Begin records a call, and makes its volume if there is none, so that any external ID can be registered.
func (c *Session) Begin(r Request, grant *Grant) error {
	s := c.storage
	if !filepath.IsLocal(r.Volume) || strings.Contains(r.Volume, "/") || r.Volume == "." {
		return fmt.Errorf("%q cannot name a volume", r.Volume)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for method, text := range r.Parameters {
		if slices.Contains(troubledMethods, method) {
			trouble, err := parseTrouble(text)
			if err != nil {
				return fmt.Errorf("the parameter %s: %w", method, err)
			}
			s.troubles[[2]string{r.Volume, method}] = &trouble
		}
	}
	grant.Folder = filepath.Join(s.dir, r.Volume)
	if err := errors.Join(os.MkdirAll(grant.Folder, 0o755), os.Chmod(grant.Folder, 0o777)); err != nil {
		return err
	}
	if trouble := s.troubles[[2]string{r.Volume, r.Method}]; trouble != nil && (trouble.Kind == slow || trouble.Times > 0) {
		trouble.Times--
		grant.Trouble = *trouble
	}
	s.calls++
	call := r.StorageCall
	call.ID, call.Plugin, call.Trouble, grant.ID = s.calls, c.number, grant.Trouble.Kind, s.calls
	c.open[call.ID] = call
	s.journal.Add(history.Record{Storage: &call})
	return nil
}

// Outcome is how a call has ended.
type Outcome struct {
	ID    int
	Error string
}

// End records it.
func (c *Session) End(outcome Outcome, _ *struct{}) error {
	c.storage.mu.Lock()
	defer c.storage.mu.Unlock()
	call := c.open[outcome.ID]
	delete(c.open, call.ID)
	call.Done, call.Error = true, outcome.Error
	c.storage.journal.Add(history.Record{Storage: &call})
	return nil
}

// The kinds of trouble.
const (
	slow = "slow"
	fail = "fail"
	die  = "die"
)

// troubledMethods are those that a volume's parameters can name.
var troubledMethods = []string{
	history.ControllerPublish, history.ControllerUnpublish, history.NodeStage, history.NodeUnstage, history.NodePublish, history.NodeUnpublish, history.DeleteStorage,
}

// Trouble has every call of one method take longer, or the first few fail or end the plugin.
type Trouble struct {
	Kind  string
	Delay time.Duration
	Times int
}

func parseTrouble(text string) (t Trouble, err error) {
	kind, amount, _ := strings.Cut(strings.TrimSpace(text), " ")
	switch t.Kind = kind; kind {
	case slow:
		t.Delay, err = time.ParseDuration(amount)
	case fail, die:
		t.Times, err = strconv.Atoi(amount)
	}
	if err != nil || t.Delay <= 0 && t.Times <= 0 {
		return t, fmt.Errorf(`%q is not such as "slow 2s", "fail 3" or "die 1"`, text)
	}
	return t, nil
}
