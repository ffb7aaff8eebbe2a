package host

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/crypto/ssh/knownhosts"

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
	}
	return nil, fmt.Errorf("%s does not speak SSH with a host key of the type in %s: %w", address, keySource, err)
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

// readKnownHosts parses a copy, since the library takes only a path, and would block on a pipe.
func readKnownHosts(path string) (ssh.HostKeyCallback, error) {
	text, err := userfile.Read(path)
	if err != nil {
		return nil, err
	}
	file, err := os.CreateTemp("", "known_hosts-")
	if err != nil {
		return nil, err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(text)
	if err = errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	check, err := knownhosts.New(file.Name())
	if err != nil {
		return nil, errors.New(strings.ReplaceAll(err.Error(), file.Name(), path))
	}
	return check, nil
}

// expectHostKey also asks for a key of a type that we know, since a server has several.
func expectHostKey(config *ssh.ClientConfig, login inventory.Login, address string) error {
	pinned, err := login.PinnedKey()
	if err != nil {
		return err
	}
	known := []ssh.PublicKey{pinned}
	if pinned != nil {
		config.HostKeyCallback = ssh.FixedHostKey(pinned)
	} else {
		if config.HostKeyCallback, err = readKnownHosts(login.KnownHosts); err != nil {
			return fmt.Errorf("it has no host_key, and known_hosts cannot be read: %w", err)
		}
		if known = keysFor(config.HostKeyCallback, address); len(known) == 0 {
			return fmt.Errorf("it has no host_key, and %s has no key for %s", login.KnownHosts, knownhosts.Normalize(address))
		}
	}
	for _, key := range known {
		if key.Type() == ssh.KeyAlgoRSA {
			config.HostKeyAlgorithms = append(config.HostKeyAlgorithms, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256)
		} else {
			config.HostKeyAlgorithms = append(config.HostKeyAlgorithms, key.Type())
		}
	}
	return nil
}

// keysFor returns the known keys of an address. The library lists them only in an error, so offer a wrong key.
func keysFor(check ssh.HostKeyCallback, address string) (keys []ssh.PublicKey) {
	zeroKey, _ := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize)) // it fails only for a wrong size
	if refusal, ok := errors.AsType[*knownhosts.KeyError](check(address, &net.TCPAddr{}, zeroKey)); ok {
		for _, want := range refusal.Want {
			keys = append(keys, want.Key)
		}
	}
	return keys
}
