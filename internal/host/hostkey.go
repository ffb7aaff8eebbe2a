package host

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/nomade2e/nomad-e2e/internal/inventory"
	"github.com/nomade2e/nomad-e2e/internal/userfile"
)

// expectHostKey also asks for a key of a type that we know, since a server has several.
func expectHostKey(config *ssh.ClientConfig, login inventory.Login, address string) error {
	pinned, err := login.PinnedKey()
	if err != nil {
		return err
	} else if pinned != nil {
		config.HostKeyCallback, config.HostKeyAlgorithms = ssh.FixedHostKey(pinned), algorithmsOf(pinned)
		return nil
	}
	text, err := userfile.Read(login.KnownHosts)
	if err == nil {
		config.HostKeyCallback, err = parseKnownHosts(login.KnownHosts, text)
	}
	if err != nil {
		return fmt.Errorf("it has no host_key, and known_hosts cannot be read: %w", err)
	}
	var certificates []string
	lines := strings.Split(string(text), "\n")
	for _, known := range keysFor(config.HostKeyCallback, address) {
		// An authority can sign a host's key of any type.
		if strings.HasPrefix(strings.TrimSpace(lines[known.Line-1]), "@cert-authority") {
			certificates = slices.DeleteFunc(ssh.SupportedAlgorithms().HostKeys, func(name string) bool { return !strings.Contains(name, "-cert-") })
		} else {
			config.HostKeyAlgorithms = append(config.HostKeyAlgorithms, algorithmsOf(known.Key)...)
		}
	}
	if config.HostKeyAlgorithms = append(certificates, config.HostKeyAlgorithms...); len(config.HostKeyAlgorithms) == 0 {
		return fmt.Errorf("it has no host_key, and %s has no key for %s", login.KnownHosts, knownhosts.Normalize(address))
	}
	return nil
}

func algorithmsOf(key ssh.PublicKey) []string {
	if key.Type() == ssh.KeyAlgoRSA {
		return []string{ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256}
	}
	return []string{key.Type()}
}

// parseKnownHosts parses a copy, since the library takes only a path, and would block on a pipe.
func parseKnownHosts(path string, text []byte) (ssh.HostKeyCallback, error) {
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

// keysFor returns the known keys of an address, and its authorities. The library lists them only in an error, so offer a wrong key.
func keysFor(check ssh.HostKeyCallback, address string) []knownhosts.KnownKey {
	zeroKey, _ := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize)) // it fails only for a wrong size
	if refusal, ok := errors.AsType[*knownhosts.KeyError](check(address, &net.TCPAddr{}, zeroKey)); ok {
		return refusal.Want
	}
	return nil
}
