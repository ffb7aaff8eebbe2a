package host

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shoenig/test/must"
	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/errgroup"

	"github.com/nomade2e/nomad-e2e/internal/inventory"
)

func newSigner(t *testing.T) ssh.Signer {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must.NoError(t, err)
	signer, err := ssh.NewSignerFromKey(key)
	must.NoError(t, err)
	return signer
}

// serveSSH lets anyone in. Like sshd, it drops a connection while ten others have yet to log in.
func serveSSH(t *testing.T, keys ...ssh.Signer) inventory.Login {
	config := &ssh.ServerConfig{PublicKeyCallback: func(ssh.ConnMetadata, ssh.PublicKey) (*ssh.Permissions, error) {
		time.Sleep(10 * time.Millisecond) // so that logins overlap
		return nil, nil
	}}
	for _, key := range keys {
		config.AddHostKey(key)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	var startups atomic.Int32
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				var session *ssh.ServerConn
				if startups.Add(1) <= 10 {
					session, _, _, _ = ssh.NewServerConn(conn, config)
				}
				if startups.Add(-1); session != nil {
					_ = session.Wait()
				}
			}()
		}
	}()

	_, key, err := ed25519.GenerateKey(nil)
	must.NoError(t, err)
	block, err := ssh.MarshalPrivateKey(key, "")
	must.NoError(t, err)
	dir := t.TempDir()
	login := inventory.Login{Host: "127.0.0.1", Port: listener.Addr().(*net.TCPAddr).Port, User: "me", Key: filepath.Join(dir, "key"), KnownHosts: filepath.Join(dir, "known_hosts")}
	must.NoError(t, os.WriteFile(login.Key, pem.EncodeToMemory(block), 0o600))
	return login
}

func tryLogin(t *testing.T, login inventory.Login) error {
	client, err := logIn(t.Context(), new(net.Dialer).DialContext, login)
	if err == nil {
		client.Close()
	}
	return err
}

func TestHostCertificates(t *testing.T) {
	authority, stranger, key := newSigner(t), newSigner(t), newSigner(t)
	signedFor := func(name string) ssh.Signer {
		cert := &ssh.Certificate{Key: key.PublicKey(), CertType: ssh.HostCert, ValidPrincipals: []string{name}, ValidBefore: ssh.CertTimeInfinity}
		must.NoError(t, cert.SignCert(rand.Reader, authority))
		signer, err := ssh.NewCertSigner(cert, key)
		must.NoError(t, err)
		return signer
	}
	for name, c := range map[string]struct {
		principal, marker string
		known             ssh.Signer
		accepted          bool
	}{
		"its authority is known":  {"127.0.0.1", "@cert-authority ", authority, true},
		"only its key is known":   {"127.0.0.1", "", key, true},
		"another authority":       {"127.0.0.1", "@cert-authority ", stranger, false},
		"signed for another name": {"elsewhere", "@cert-authority ", authority, false},
	} {
		login := serveSSH(t, key, signedFor(c.principal))
		text := fmt.Sprintf("# ours\n\n%s[127.0.0.*]:%d %s", c.marker, login.Port, ssh.MarshalAuthorizedKey(c.known.PublicKey()))
		must.NoError(t, os.WriteFile(login.KnownHosts, []byte(text), 0o600))
		if err := tryLogin(t, login); c.accepted {
			must.NoError(t, err, must.Sprint(name))
		} else {
			must.ErrorContains(t, err, "is not the one in", must.Sprint(name))
		}
	}
}

func TestManyLoginsStayBelowMaxStartups(t *testing.T) {
	key := newSigner(t)
	login := serveSSH(t, key)
	login.HostKey = string(ssh.MarshalAuthorizedKey(key.PublicKey()))
	var logins errgroup.Group
	for range 40 {
		logins.Go(func() error { return tryLogin(t, login) })
	}
	must.NoError(t, logins.Wait())
}
