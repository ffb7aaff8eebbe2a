package host

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/nomade2e/nomad-e2e/internal/inventory"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// SSH is a provisioned host. While it is open, no other run can use the host;
// once it is not, however that came about, the host undoes our faults.
type SSH struct {
	// Program is the path of what the agent runs, and SHA256 its hash.
	Program, SHA256 string

	spec            inventory.Host
	client, bastion *ssh.Client
	// port is sshd's own, which a forwarded port is not.
	port      int
	roundTrip time.Duration

	requestMu sync.Mutex
	keeper    keeper
	lost      context.Context
	cancel    context.CancelCauseFunc

	firewall Firewall
	relay    relay
	tasks    scanner
	log      agentLog
	// hashes has the SHA-256 of each program that the agent has run, by what stat says of the file.
	hashes sync.Map
}

// ErrLost means that our connection to a host has ended, so the host has undone our faults.
var ErrLost = errors.New("we have lost the host")

// Connect logs in to a host, and undoes what an earlier run may have left there.
func Connect(ctx context.Context, spec inventory.Host) (*SSH, error) {
	h := &SSH{spec: spec}
	h.lost, h.cancel = context.WithCancelCause(context.Background())
	h.tasks.table, h.firewall.wrap = remoteProc{h}, func() (string, error) { return h.relay.open(h.call) }
	if err := h.connect(ctx); err != nil {
		h.lose(err)
		return nil, fmt.Errorf("the host %s: %w", spec.Name, err)
	}
	go h.renew()
	return h, nil
}

func (h *SSH) connect(ctx context.Context) (err error) {
	if bastion := h.spec.SSH.Bastion; bastion != nil {
		if h.bastion, err = logIn(ctx, new(net.Dialer).DialContext, *bastion); err != nil {
			return fmt.Errorf("its bastion: %w", err)
		}
	}
	if h.client, err = logIn(ctx, h.DialViaBastion, h.spec.SSH.Login); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { h.lose(context.Cause(ctx)) })()
	if err := h.startKeeper(); err != nil {
		return err
	}
	if message, err := h.call("claim"); err != nil {
		if cause := context.Cause(h.lost); cause != nil {
			return fmt.Errorf("bash does not run there as root: %w", cause)
		}
		return errors.New(strings.TrimSpace(message))
	}
	// sudo would hide the variable.
	connection, err := h.session(ctx, "echo $SSH_CONNECTION")
	if err != nil {
		return err
	}
	if fields := strings.Fields(connection); len(fields) > 0 {
		h.port, _ = strconv.Atoi(fields[len(fields)-1])
	}
	h.port = cmp.Or(h.port, h.spec.SSH.Port)
	h.ExemptSSH(h)

	began := time.Now()
	if err := h.do("true"); err != nil {
		return err
	}
	h.roundTrip = time.Since(began)
	if err := h.followLog(); err != nil {
		return err
	}
	return cmp.Or(h.inspectAgent(ctx), h.Err())
}

// ExemptSSH exempts the other host's SSH port from this host's firewall, since this host may be its bastion.
func (h *SSH) ExemptSSH(other *SSH) {
	if !slices.Contains(h.firewall.sshPorts, other.port) {
		h.firewall.sshPorts = append(h.firewall.sshPorts, other.port)
	}
}

func (h *SSH) lose(err error) {
	h.cancel(err)
	for _, client := range []*ssh.Client{h.client, h.bastion} {
		if client != nil {
			_ = client.Close() // it may be closed already
		}
	}
}

// Err returns nil until the connection is lost.
func (h *SSH) Err() error {
	if cause := context.Cause(h.lost); cause != nil {
		return fmt.Errorf("%s: %w: %w", h.spec.Name, ErrLost, cause)
	}
	return nil
}

// Close disconnects, which frees the host for other runs.
func (h *SSH) Close() error {
	h.lose(errors.New("the run is over"))
	return h.relay.close()
}

// Restore removes our chain, and leaves the agent running with its own settings.
func (h *SSH) Restore() error {
	defer h.firewall.forget()
	return h.do("restore")
}

func (h *SSH) IP() net.IP { return net.ParseIP(h.spec.Address).To4() }

func (h *SSH) Firewall() *Firewall { return &h.firewall }

func (h *SSH) Processes() ([]Process, error) { return h.tasks.scan() }

// DialViaBastion dials from the host's bastion, or from this machine if it has none.
func (h *SSH) DialViaBastion(ctx context.Context, network, address string) (net.Conn, error) {
	if h.bastion != nil {
		return h.bastion.DialContext(ctx, network, address)
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

// Dial dials from the host.
func (h *SSH) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := h.client.DialContext(ctx, network, address)
	switch refusal := new(ssh.OpenChannelError); {
	case !errors.As(err, &refusal):
	case refusal.Reason == ssh.Prohibited:
		err = errors.New("its sshd does not allow TCP forwarding")
	case strings.Contains(refusal.Message, "refused"):
		err = syscall.ECONNREFUSED
	}
	if err != nil {
		return nil, cmp.Or(h.Err(), err)
	}
	return conn, nil
}

func (h *SSH) Knock(ip net.IP, port int, timeout time.Duration) error {
	// Assume that the hosts are no further from each other than from us.
	ctx, cancel := context.WithTimeout(h.lost, 2*timeout+4*h.roundTrip)
	defer cancel()
	conn, err := h.Dial(ctx, "tcp", net.JoinHostPort(ip.String(), strconv.Itoa(port)))
	if err == nil {
		_ = conn.Close() // the peer may have been quicker
	}
	return err
}

// Skew is how far the host's clock is ahead of ours.
func (h *SSH) Skew() (time.Duration, error) {
	before := time.Now()
	text, err := h.call("date", "+%s%N")
	if err != nil {
		return 0, err
	}
	nanos, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	return time.Unix(0, nanos).Sub(before) - time.Since(before)/2, err
}

func (h *SSH) asRoot(command ...string) string {
	return wording.Either(h.spec.SSH.Sudo, "sudo -n ", "") + shellJoin(command...)
}

// session runs a command in its own SSH session, since a slow command would block the keeper.
func (h *SSH) session(ctx context.Context, command string) (string, error) {
	session, err := h.client.NewSession()
	if err != nil {
		return "", cmp.Or(h.Err(), err)
	}
	defer session.Close()
	defer context.AfterFunc(ctx, func() { _ = session.Close() })()
	output, err := session.Output(command)
	if err != nil {
		return string(output), cmp.Or(context.Cause(ctx), h.Err(), err)
	}
	return string(output), nil
}

func (h *SSH) Run(ctx context.Context, script string, env ...string) (string, error) {
	const prelude = "PATH=$PATH:/usr/local/sbin:/usr/sbin:/sbin; exec 2>&1\n"
	output, err := h.session(ctx, h.asRoot(slices.Concat([]string{"env"}, env, []string{"sh", "-c", prelude + script})...))
	if err != nil {
		return output, scriptFailed(h.spec.Name, script, output, err)
	}
	return output, nil
}

func (h *SSH) ReadFiles(dir string, patterns ...string) (map[string][]byte, error) {
	ctx, cancel := context.WithTimeout(h.lost, requestTimeout)
	defer cancel()
	// Ignore tar's status: it fails if a pattern matches nothing, or a file changes while it is read.
	archive, err := h.Run(ctx, `cd "$DIR" 2>/dev/null && tar -cf - -- `+strings.Join(patterns, " ")+` 2>/dev/null; true`, "DIR="+dir)
	files := map[string][]byte{}
	for entries := tar.NewReader(strings.NewReader(archive)); err == nil; {
		var entry *tar.Header
		if entry, err = entries.Next(); err == nil && entry.Typeflag == tar.TypeReg {
			files[entry.Name], err = io.ReadAll(entries)
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return files, err
}
