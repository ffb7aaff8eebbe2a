package remote

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/host"
	"github.com/nomade2e/nomad-e2e/internal/inventory"
	"github.com/nomade2e/nomad-e2e/internal/recorder"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/userfile"
)

const reachTimeout = 8 * time.Second

// settings are the names by which the user gave the API's address and credentials.
type settings struct{ address, token, ca, cert, serverName string }

var (
	variables = settings{"NOMAD_ADDR", "NOMAD_TOKEN", "NOMAD_CACERT", "NOMAD_CLIENT_CERT and NOMAD_CLIENT_KEY", "NOMAD_TLS_SERVER_NAME"}
	fields    = settings{"api.address", "api.token", "api.ca_cert", "api.client_cert and api.client_key", "api.tls_server_name"}
)

// serfMember is a server, as the gossip pool has it.
type serfMember struct {
	Name, Addr, Status string
	Tags               struct{ Build, Region string }
}

// reach connects to the API, and returns the live servers of the region.
func (c *Cluster) reach(ctx context.Context, config api.Config, dial host.Dialer) (servers []serfMember, err error) {
	where, err := inventory.ParseAddress(config.Address)
	if err != nil {
		return nil, fmt.Errorf("%s %w", c.settings.address, err)
	}
	// The client's errors quote its address, so that must hold no credentials.
	if user := where.User; user != nil {
		password, _ := user.Password()
		config.HttpAuth, where.User = &api.HttpBasicAuth{Username: user.Username(), Password: password}, nil
	}
	config.Address, c.Nomad.Path = where.String(), where.String()
	// Catch PEM text in place of a path here, or the error from opening it would print the key.
	if strings.Contains(config.TLSConfig.ClientKey+config.TLSConfig.ClientCert+config.TLSConfig.CACert, "-----BEGIN") {
		return nil, fmt.Errorf("%s, %s take the paths of files, and one holds a file's text", c.settings.ca, c.settings.cert)
	}
	if err := c.readTLSFiles(config.TLSConfig); err != nil {
		return nil, err
	}
	if _, err := cluster.Dial(api.Config{Address: config.Address, TLSConfig: &api.TLSConfig{CACertPEM: config.TLSConfig.CACertPEM, CAPath: config.TLSConfig.CAPath}}, dial); err != nil {
		return nil, fmt.Errorf("%s: %w", c.settings.ca, err)
	}
	if c.api, err = cluster.Dial(config, dial); err != nil {
		return nil, fmt.Errorf("%s: %w", c.settings.cert, err)
	}

	ctx, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	var leader string
	var pool struct {
		ServerRegion string
		Members      []serfMember
	}
	if err := c.get(ctx, "/v1/status/leader", &leader); err != nil {
		return nil, c.unreachable(err, config.Region)
	}
	if err := c.get(ctx, "/v1/agent/members", &pool); err != nil {
		return nil, c.denied(err, "node:read")
	}
	for _, server := range pool.Members {
		if server.Status == "alive" && server.Tags.Region == cmp.Or(config.Region, pool.ServerRegion) {
			servers = append(servers, server)
		}
	}
	if leader == "" || len(servers) == 0 {
		return nil, fmt.Errorf("the cluster at %s has no leader", c.Nomad.Path)
	}
	c.serverCount, c.region = len(servers), servers[0].Tags.Region
	for _, server := range servers {
		if server.Tags.Build != servers[0].Tags.Build {
			return nil, fmt.Errorf("the servers run both Nomad %s and %s, and a verdict is about one release", servers[0].Tags.Build, server.Tags.Build)
		}
	}
	if c.Nomad.Version, err = release.ParseVersion(servers[0].Tags.Build); err != nil {
		return nil, fmt.Errorf("the server %s: %w", servers[0].Name, err)
	}

	// Without ACLs, old releases answer with an error, and new ones with a made-up token.
	token, _, err := c.api.ACLTokens().Self(reading(ctx))
	c.hasACLs = err == nil && token.Type == "management" && token.SecretID == config.SecretID

	scope := recorder.Scope{JobPrefix: newPrefix(), Namespace: c.namespace}
	events, err := c.api.Raw().Response(scope.StreamPath(), scope.Query("").WithContext(ctx))
	if err != nil {
		return nil, c.denied(err, "read-job in the namespace "+c.namespace+", and an event stream")
	}
	return servers, events.Close()
}

// readTLSFiles puts the files' text in place of their paths, which the API's client would read with no limit.
func (c *Cluster) readTLSFiles(config *api.TLSConfig) (err error) {
	for _, file := range []struct {
		setting string
		path    *string
		text    *[]byte
	}{
		{c.settings.ca, &config.CACert, &config.CACertPEM},
		{c.settings.cert, &config.ClientCert, &config.ClientCertPEM}, {c.settings.cert, &config.ClientKey, &config.ClientKeyPEM},
	} {
		if *file.path == "" {
			continue
		} else if *file.text, err = userfile.Read(*file.path); err != nil {
			return fmt.Errorf("%s: %w", file.setting, err)
		} else if len(*file.text) == 0 {
			return fmt.Errorf("%s: %s is empty", file.setting, *file.path)
		}
		*file.path = ""
	}
	return nil
}

// checkRelease detects an upgrade of the servers during the run, which would give one release another's verdict.
func (c *Cluster) checkRelease(ctx context.Context) error {
	var pool struct{ Members []serfMember }
	if err := c.get(ctx, "/v1/agent/members", &pool); err != nil {
		return fmt.Errorf("listing the servers: %w", err)
	}
	for _, server := range pool.Members {
		if version, _ := release.ParseVersion(server.Tags.Build); server.Status == "alive" && server.Tags.Region == c.region && version != c.Nomad.Version {
			return fmt.Errorf("%w: the server %s runs %s", release.ErrChanged, server.Name, server.Tags.Build)
		}
	}
	return nil
}

// unreachable names the setting that a first request's error points to.
func (c *Cluster) unreachable(err error, region string) error {
	s, at := c.settings, c.Nomad.Path
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	var answer api.UnexpectedResponseError
	var network *net.OpError
	switch text := err.Error(); {
	case errors.As(err, new(x509.HostnameError)):
		return fmt.Errorf("the certificate of %s is for another name, which belongs in %s: %w", at, s.serverName, err)
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return fmt.Errorf("the certificate of %s does not go with %s: %w", at, s.ca, err)
	// Under TLS 1.3 the refusal comes after the handshake, and a reset can overtake it.
	case errors.As(err, &network) && network.Op != "dial" && strings.HasPrefix(at, "https"):
		return fmt.Errorf("%s refuses the client certificate in %s: %w", at, s.cert, err)
	case errors.As(err, new(tls.RecordHeaderError)), errors.Is(err, http.ErrSchemeMismatch):
		return fmt.Errorf("%s is %s, which does not speak TLS: use http://", s.address, at)
	case strings.Contains(text, "HTTP request to an HTTPS server"):
		return fmt.Errorf("%s is %s, which speaks TLS: use https://", s.address, at)
	case strings.Contains(text, "No path to region"):
		return fmt.Errorf("NOMAD_REGION is %q, which %s does not know", region, at)
	case strings.Contains(text, "No cluster leader"), strings.Contains(text, "no servers"):
		return fmt.Errorf("the cluster at %s has no leader", at)
	case recorder.IsDenial(err):
		return c.denied(err, "node:read")
	case errors.As(err, &answer):
		return fmt.Errorf("%s is %s, which is not Nomad's API: it answers with the status %d", s.address, at, answer.StatusCode())
	}
	return fmt.Errorf("%s is %s, where no Nomad answers: %w", s.address, at, err)
}

// denied turns an ACL denial into an error that names the token and the permission.
func (c *Cluster) denied(err error, permission string) error {
	if recorder.IsDenial(err) {
		return fmt.Errorf("the cluster refuses the token in %s: it is missing, unknown or expired, or lacks %s", c.settings.token, permission)
	}
	return err
}
