package inventory

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shoenig/test/must"
	"golang.org/x/text/encoding/unicode"
)

func sample(t *testing.T) string {
	text, err := os.ReadFile("testdata/format-1.json")
	must.NoError(t, err)
	return string(text)
}

func loadText(t *testing.T, dir, text string) (*Inventory, error) {
	must.NoError(t, os.WriteFile(filepath.Join(dir, "token"), []byte("\ufeffthe-token \r\n"), 0o600))
	must.NoError(t, os.WriteFile(filepath.Join(dir, "inventory.json"), []byte(text), 0o600))
	return Load(filepath.Join(dir, "inventory.json"))
}

func TestDefaultsAndPaths(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("HOME", "/home/me")
	inv, err := loadText(t, dir, sample(t))
	must.NoError(t, err)
	must.Eq(t, "the-token", inv.API.Token)
	must.Eq(t, dir+"/tls/ca.pem", inv.API.CACert)

	server, client := inv.Hosts[0], inv.Hosts[1]
	must.Eq(t, "10.0.0.11", server.Name)
	must.Eq(t, Login{Host: "10.0.0.11", Port: 22, User: "root", KnownHosts: "/home/me/.ssh/known_hosts"}, server.SSH.Login)
	must.Eq(t, "systemctl stop nomad", server.Agent.Stop)
	must.Eq(t, "rc-service nomad stop", client.Agent.Stop)
	must.Eq(t, "/etc/nomad.d", client.Agent.ConfigDir)
	must.Eq(t, &Login{Host: "203.0.113.1", Port: 22, User: "admin", Key: "/home/me/.ssh/e2e", KnownHosts: "/home/me/.ssh/known_hosts"}, client.SSH.Bastion)
}

func TestAsPeopleSaveIt(t *testing.T) {
	dir := t.TempDir()
	want, err := loadText(t, dir, sample(t))
	must.NoError(t, err)
	powerShell, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample(t))
	must.NoError(t, err)
	for _, text := range []string{"\ufeff" + sample(t), strings.ReplaceAll(sample(t), "\n", " \r\n"), powerShell} {
		got, err := loadText(t, dir, text)
		must.NoError(t, err)
		must.Eq(t, want, got)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{`"format": 1`, `"format": 2, "later": true`, `it has "format": 2, and this nomad-e2e reads format 1`},
		{`"format": 1,`, `"format": 1`, "line 3: invalid character"},
		{`"port": 2222`, `"port": "2222"`, "hosts.ssh.port cannot be a JSON string"},
		{`"port": 2222`, `"port": 70000`, "host c1: ssh.port is 70000"},
		{`"sudo"`, `"become"`, `unknown field "become"`},
		{`https://203.0.113.10:4646`, `203.0.113.10`, "api.address"},
		{`"token_file": "token"`, `"token_file": "nowhere"`, "api.token_file"},
		{`"token_file"`, `"token": "x", "token_file"`, "both token and token_file"},
		{`"role": "client"`, `"role": "worker"`, `host c1: role is "worker"`},
		{`"role": "client"`, `"role": "server"`, "no host has the role client"},
		{`"10.0.0.21"`, `"c1.example.com"`, "a name belongs in ssh.host"},
		{`"10.0.0.21"`, `"127.0.0.1"`, "at which the other hosts reach it"},
		{`"10.0.0.21"`, `"10.0.0.11"`, "another host has the address"},
		{`"user": "root"`, `"user": null`, "ssh.user is missing"},
		{`"host": "203.0.113.1"`, `"port": 22`, "ssh.bastion.host is missing"},
		{`ssh-ed25519 AAAA`, `ssh-ed25519 `, "ssh.host_key is not a public key"},
		{`~/.ssh/e2e`, `-----BEGIN OPENSSH PRIVATE KEY-----`, "give the path of its file"},
	} {
		must.StrContains(t, sample(t), c.old)
		_, err := loadText(t, t.TempDir(), strings.Replace(sample(t), c.old, c.new, 1))
		must.ErrorContains(t, err, c.want)
		must.StrNotContains(t, err.Error(), "\n")
	}
}

func TestAnAddressNeverShowsItsPassword(t *testing.T) {
	for _, address := range []string{"ops:Zq81mm@nomad:4646", "htps://ops:Zq81mm@nomad", "https://ops:Zq81mm%@nomad", "https://ops:12/Zq81mm@nomad", "https://ops:#Zq81mm@nomad", "nomad?token=Zq81mm"} {
		_, err := ParseAddress(address)
		must.ErrorContains(t, err, "give a URL")
		must.StrNotContains(t, err.Error(), "Zq81mm")
	}
	_, err := ParseAddress("nomad:4646")
	must.ErrorContains(t, err, `is "nomad:4646"`)
}
