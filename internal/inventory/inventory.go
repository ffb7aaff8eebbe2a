// Package inventory reads the file that describes a provisioned cluster and its SSH hosts.
package inventory

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/nomade2e/nomad-e2e/internal/userfile"
)

// Format is the version of the file. docs/targets.md describes it.
const Format = 1

// Inventory describes a cluster that the harness may disrupt.
type Inventory struct {
	Format int    `json:"format"`
	API    API    `json:"api"`
	Hosts  []Host `json:"hosts"`
}

type API struct {
	Address       string `json:"address"`
	Token         string `json:"token"`
	TokenFile     string `json:"token_file"`
	CACert        string `json:"ca_cert"`
	ClientCert    string `json:"client_cert"`
	ClientKey     string `json:"client_key"`
	TLSServerName string `json:"tls_server_name"`
}

const (
	Server = "server"
	Client = "client"
)

// Host is a machine with one agent.
type Host struct {
	// Name is used only in messages.
	Name string `json:"name"`
	Role string `json:"role"`
	// Address is where the other hosts reach it.
	Address string `json:"address"`
	SSH     SSH    `json:"ssh"`
	Agent   Agent  `json:"agent"`
}

// SSH says how to become root on a host.
type SSH struct {
	Login
	Sudo    bool   `json:"sudo"`
	Bastion *Login `json:"bastion"`
}

type Login struct {
	Host string `json:"host"`
	Port int    `json:"port"`
	User string `json:"user"`
	// Key is empty for the SSH agent's keys.
	Key string `json:"key"`
	// HostKey, if set, is checked instead of KnownHosts.
	HostKey    string `json:"host_key"`
	KnownHosts string `json:"known_hosts"`
}

// Agent holds the shell commands that manage a host's agent.
type Agent struct {
	Start     string `json:"start"`
	Stop      string `json:"stop"`
	Log       string `json:"log"`
	ConfigDir string `json:"config_dir"`
}

// Load reads and checks an inventory, fills in its defaults, and makes its paths absolute.
func Load(path string) (*Inventory, error) {
	inv, err := load(path)
	if err != nil {
		return nil, fmt.Errorf("the inventory %s: %w", path, err)
	}
	return inv, nil
}

func load(path string) (*Inventory, error) {
	text, err := userfile.Read(path)
	if err != nil {
		return nil, err
	}
	// Check the format first, since the strict decoder would only complain of a later format's new fields.
	var versioned struct{ Format int }
	if err := json.Unmarshal(text, &versioned); err != nil {
		return nil, withLineNumber(text, err)
	}
	if versioned.Format != Format {
		return nil, fmt.Errorf(`it has "format": %d, and this nomad-e2e reads format %d`, versioned.Format, Format)
	}
	inv := new(Inventory)
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(inv); err != nil {
		return nil, withLineNumber(text, err)
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	return inv, inv.complete(dir)
}

func withLineNumber(text []byte, err error) error {
	line := func(offset int64) int { return 1 + bytes.Count(text[:min(offset, int64(len(text)))], []byte("\n")) }
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("line %d: %w", line(syntax.Offset), err)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("line %d: %s cannot be a JSON %s", line(wrong.Offset), cmp.Or(strings.ReplaceAll(wrong.Field, "Login.", ""), "it"), wrong.Value)
	}
	return errors.New(strings.TrimPrefix(err.Error(), "json: "))
}

func makeAbsolute(dir string, paths ...*string) {
	for _, path := range paths {
		if rest, ok := strings.CutPrefix(*path, "~/"); ok {
			home, _ := os.UserHomeDir() // with no home, the file is not found
			*path = filepath.Join(home, rest)
		} else if *path != "" && !filepath.IsAbs(*path) {
			*path = filepath.Join(dir, *path)
		}
	}
}

func (inv *Inventory) complete(dir string) error {
	if err := inv.API.complete(dir); err != nil {
		return err
	}
	for i := range inv.Hosts {
		h := &inv.Hosts[i]
		err := h.complete(dir)
		if err == nil && slices.ContainsFunc(inv.Hosts[:i], func(other Host) bool { return other.Address == h.Address }) {
			err = fmt.Errorf("another host has the address %s too", h.Address)
		}
		if err != nil {
			return fmt.Errorf("host %s: %w", cmp.Or(h.Name, fmt.Sprint(i+1)), err)
		}
	}
	for _, role := range []string{Server, Client} {
		if !slices.ContainsFunc(inv.Hosts, func(h Host) bool { return h.Role == role }) {
			return fmt.Errorf("no host has the role %s", role)
		}
	}
	return nil
}

// ParseAddress parses the address of Nomad's API. Its error is worded to follow the setting's name, and never quotes an
// address that may contain a password.
func ParseAddress(address string) (*url.URL, error) {
	const advice = "give a URL, such as https://10.0.0.11:4646"
	u, err := url.Parse(address)
	// A / or a # in a password ends the host early, and the rest is taken for a path.
	if err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https") && !strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
		u.RawQuery, u.Fragment = "", "" // the API's client drops them too
		return u, nil
	}
	if strings.ContainsAny(address, "@?") {
		return nil, errors.New("is not valid: " + advice + ", with any special character of a password escaped")
	}
	return nil, fmt.Errorf("is %q: %s", address, advice)
}

func (a *API) complete(dir string) error {
	makeAbsolute(dir, &a.TokenFile, &a.CACert, &a.ClientCert, &a.ClientKey)
	if _, err := ParseAddress(a.Address); err != nil {
		return fmt.Errorf("api.address %w", err)
	}
	if a.Token = strings.TrimSpace(a.Token); a.TokenFile == "" {
		return nil
	}
	if a.Token != "" {
		return errors.New("api has both token and token_file")
	}
	token, err := userfile.Read(a.TokenFile)
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		err = pathErr.Err // the "path" may be a token
	}
	if err != nil {
		return fmt.Errorf("api.token_file: %w", err)
	}
	a.Token = strings.TrimSpace(string(token))
	return nil
}

func (h *Host) complete(dir string) error {
	h.Name = cmp.Or(h.Name, h.Address)
	if h.Role != Server && h.Role != Client {
		return fmt.Errorf("role is %q: use server or client", h.Role)
	}
	if ip, err := netip.ParseAddr(h.Address); err != nil || !ip.Is4() || ip.IsLoopback() || ip.IsUnspecified() {
		return fmt.Errorf("address is %q: give the IPv4 address at which the other hosts reach it; a name belongs in ssh.host", h.Address)
	}
	h.Agent = Agent{
		Start:     cmp.Or(h.Agent.Start, "systemctl reset-failed nomad; systemctl start nomad"),
		Stop:      cmp.Or(h.Agent.Stop, "systemctl stop nomad"),
		Log:       cmp.Or(h.Agent.Log, "journalctl --unit nomad --follow --lines 0 --output cat"),
		ConfigDir: cmp.Or(h.Agent.ConfigDir, "/etc/nomad.d"),
	}
	if !strings.HasPrefix(h.Agent.ConfigDir, "/") {
		return fmt.Errorf("agent.config_dir is %q: give an absolute path on the host", h.Agent.ConfigDir)
	}
	h.SSH.Host = cmp.Or(h.SSH.Host, h.Address)
	if err := h.SSH.complete(dir); err != nil {
		return fmt.Errorf("ssh.%w", err)
	}
	if bastion := h.SSH.Bastion; bastion != nil {
		bastion.User = cmp.Or(bastion.User, h.SSH.User)
		bastion.Key, bastion.KnownHosts = cmp.Or(bastion.Key, h.SSH.Key), cmp.Or(bastion.KnownHosts, h.SSH.KnownHosts)
		if err := bastion.complete(dir); err != nil {
			return fmt.Errorf("ssh.bastion.%w", err)
		}
	}
	return nil
}

func (l *Login) complete(dir string) error {
	l.Port, l.KnownHosts = cmp.Or(l.Port, 22), cmp.Or(l.KnownHosts, "~/.ssh/known_hosts")
	makeAbsolute(dir, &l.Key, &l.KnownHosts)
	switch {
	case l.Host == "":
		return errors.New("host is missing")
	case l.User == "":
		return errors.New("user is missing")
	case l.Port < 1 || l.Port > 65535:
		return fmt.Errorf("port is %d", l.Port)
	case strings.Contains(l.Key, "PRIVATE KEY"):
		return errors.New("key holds a key: give the path of its file")
	}
	if _, err := l.PinnedKey(); err != nil {
		return errors.New(`host_key is not a public key, such as "ssh-ed25519 AAAA..."`)
	}
	return nil
}

// PinnedKey returns nil if there is no HostKey.
func (l Login) PinnedKey() (ssh.PublicKey, error) {
	if l.HostKey == "" {
		return nil, nil
	}
	key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(l.HostKey))
	return key, err
}
