package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/nomade2e/nomad-e2e/internal/inventory"
	"github.com/nomade2e/nomad-e2e/internal/userfile"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

const loginTimeout = 8 * time.Second

// Dialer opens a TCP connection from somewhere.
type Dialer = func(ctx context.Context, network, address string) (net.Conn, error)

// logIn connects to an SSH server, and checks its key.
func logIn(ctx context.Context, dial Dialer, login inventory.Login) (*ssh.Client, error) {
	address := net.JoinHostPort(login.Host, strconv.Itoa(login.Port))
	config := &ssh.ClientConfig{User: login.User}
	if err := expectHostKey(config, login, address); err != nil {
		return nil, err
	}
	credential := "the key " + login.Key
	if login.Key != "" {
		signer, err := readKey(login.Key)
		if err != nil {
			return nil, err
		}
		config.Auth = []ssh.AuthMethod{ssh.PublicKeys(signer)}
	} else {
		socket, err := net.Dial("unix", os.Getenv("SSH_AUTH_SOCK"))
		if err != nil {
			return nil, fmt.Errorf("it has no key, and there is no SSH agent at SSH_AUTH_SOCK: %w", err)
		}
		defer socket.Close()
		credential, config.Auth = "the SSH agent's keys", []ssh.AuthMethod{ssh.PublicKeysCallback(agent.NewClient(socket).Signers)}
	}
	keySource := wording.Either(login.HostKey != "", "host_key", login.KnownHosts)
	// The library's errors do not distinguish a wrong host key from a refused user.
	var hostErr error
	gotHostKey, check := false, config.HostKeyCallback
	config.HostKeyCallback = func(name string, remote net.Addr, key ssh.PublicKey) error {
		err := check(name, remote, key)
		if !gotHostKey {
			if gotHostKey = true; err != nil {
				hostErr = fmt.Errorf("the host key of %s is %s, which is not the one in %s", address, ssh.FingerprintSHA256(key), keySource)
			}
		}
		return err
	}

	free, err := awaitTurn(ctx, address)
	if err != nil {
		return nil, err
	}
	defer free()
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	socket, err := dial(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("SSH at %s does not answer: %w", address, err)
	}
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	conn, channels, requests, err := ssh.NewClientConn(socket, address, config)
	switch {
	case err == nil:
		return ssh.NewClient(conn, channels, requests), nil
	case ctx.Err() != nil:
		return nil, fmt.Errorf("SSH at %s does not answer: %w", address, context.Cause(ctx))
	case hostErr != nil:
		return nil, hostErr
	case gotHostKey:
		return nil, fmt.Errorf("%s refuses the user %s with %s", address, login.User, credential)
	case errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET):
		return nil, fmt.Errorf("%s closed the connection before it showed a host key, as sshd does beyond its MaxStartups, or it does not speak SSH: %w", address, err)
	}
	return nil, fmt.Errorf("%s does not speak SSH with a host key of the type in %s: %w", address, keySource, err)
}

// maxLogins is how many logins to one address are under way at once. By default sshd begins to drop connections when ten
// have yet to log in, and a bastion has other users too.
const maxLogins = 4

// logins has a channel for each address, with an element for each login that is under way.
var logins sync.Map

func awaitTurn(ctx context.Context, address string) (free func(), err error) {
	stored, _ := logins.LoadOrStore(address, make(chan struct{}, maxLogins))
	underWay := stored.(chan struct{})
	select {
	case underWay <- struct{}{}:
		return func() { <-underWay }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func readKey(path string) (ssh.Signer, error) {
	text, err := userfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("the SSH key: %w", err)
	}
	signer, err := ssh.ParsePrivateKey(text)
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked {
		return nil, fmt.Errorf("the SSH key %s has a passphrase: add it to your SSH agent, and leave key out", path)
	} else if err != nil {
		return nil, fmt.Errorf("%s is not a private SSH key: %w", path, err)
	}
	return signer, nil
}
