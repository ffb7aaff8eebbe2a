//go:build linux

package integration

import (
	"encoding/json"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/inventory"
)

// preparedVariable hands the folder that TestMain has prepared to the copy of this test that runs beside the hosts.
const preparedVariable = "INTEGRATION_PREPARED"

// TestOnSSHHosts has terraform/hosts install one cluster, with mTLS and ACLs, for all the tests of the other targets.
func TestOnSSHHosts(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("hosts with sshd need root")
	}
	if os.Getenv(preparedVariable) == "" {
		sshhosts := filepath.Join(t.TempDir(), "sshhosts")
		succeed(t, exec.Command("go", "build", "-o", sshhosts, module+"/internal/cmd/sshhosts"))
		t.Parallel() // only here, since the test that it starts sets variables
		_, subtest, _ := strings.Cut(flag.Lookup("test.run").Value.String(), "/")
		again := exec.CommandContext(t.Context(), sshhosts, "-hosts", "3", os.Args[0], "-test.v", "-test.run", "^TestOnSSHHosts$/"+subtest)
		again.Env = append(os.Environ(), preparedVariable+"="+filepath.Dir(nomad))
		t.Log(succeed(t, again))
		return
	}
	p := provision(t)
	t.Run("a wrong inventory is named", p.testWrongInventory)
	t.Run("a wrong variable is named", p.testWrongVariable)
	t.Run("a stranger is untouched", p.testStrangerIsUntouched)
	t.Run("plain tests get the cluster", p.testPlainTests)
	t.Run("a partition spares our SSH", p.testBastionIsSpared)
	t.Run("faults work or are unsupported", p.testFaults)
	t.Run("faults end with a killed harness", p.testKilledHarness)
	t.Run("faults end with a frozen harness", p.testFrozenHarness)
	t.Run("a known crash is known", p.testKnownCrash)
	t.Run("a leaked cpuset is removed", p.testLeakedCpuset)
	t.Run("Ctrl-C leaves nothing", p.testInterruptedHarness)
}

func succeed(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	output, err := cmd.CombinedOutput()
	must.NoError(t, err, must.Sprint(string(output)))
	return string(output)
}

// provisioned is the server s1 and the clients c1 and c2.
type provisioned struct {
	file, knownHosts string
	*inventory.Inventory
	client *api.Client
}

func provision(t *testing.T) *provisioned {
	var hosts []map[string]string
	must.NoError(t, json.Unmarshal([]byte(os.Getenv("TF_VAR_hosts")), &hosts))
	known := ""
	for i, role := range []string{"server", "client", "client"} {
		hosts[i]["role"] = role
		known += hosts[i]["address"] + " " + hosts[i]["host_key"] + "\n"
	}
	withRoles, err := json.Marshal(hosts)
	must.NoError(t, err)
	dir := t.TempDir()
	for name, value := range map[string]string{
		"TF_VAR_hosts": string(withRoles), "TF_VAR_nomad_binary": nomad, "TF_VAR_timers": "fast", "TF_VAR_secrets_dir": dir + "/secrets",
		"TF_DATA_DIR": dir + "/data", "TF_CLI_CONFIG_FILE": os.DevNull, "CHECKPOINT_DISABLE": "1",
	} {
		t.Setenv(name, value)
	}
	terraform := func(args ...string) string {
		return succeed(t, exec.Command("terraform", append([]string{"-chdir=../terraform/hosts"}, args...)...))
	}
	state := "-state=" + dir + "/state"
	terraform("init")
	t.Cleanup(func() { terraform("destroy", "-auto-approve", state) })
	terraform("apply", "-auto-approve", state)

	p := &provisioned{file: dir + "/inventory.json", knownHosts: dir + "/known_hosts"}
	must.NoError(t, os.WriteFile(p.file, []byte(terraform("output", state, "-raw", "inventory")), 0o600))
	must.NoError(t, os.WriteFile(p.knownHosts, []byte(known), 0o600))
	p.Inventory, err = inventory.Load(p.file)
	must.NoError(t, err)
	p.client, err = cluster.Dial(api.Config{Address: p.API.Address, SecretID: p.API.Token, TLSConfig: &api.TLSConfig{
		CACert: p.API.CACert, ClientCert: p.API.ClientCert, ClientKey: p.API.ClientKey, TLSServerName: p.API.TLSServerName,
	}}, new(net.Dialer).DialContext)
	must.NoError(t, err)
	return p
}

func (p *provisioned) host(name string) inventory.Host {
	for _, h := range p.Hosts {
		if h.Name == name {
			return h
		}
	}
	panic("no host " + name)
}

// on runs a script as root with OpenSSH, which shares nothing with the harness's own way in.
func (p *provisioned) on(name, script string) (string, error) {
	login := p.host(name).SSH
	cmd := exec.Command("ssh", "-F", os.DevNull, "-o", "BatchMode=yes", "-o", "UserKnownHostsFile="+p.knownHosts, "-i", login.Key, login.User+"@"+login.Host, "sudo", "sh", "-e")
	cmd.Stdin = strings.NewReader(script)
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("on %s, %s: %w: %s", name, script, err, output)
	}
	return string(output), err
}

// edited writes a changed copy of the inventory.
func (p *provisioned) edited(t *testing.T, edit func(*inventory.Inventory)) string {
	inv, err := inventory.Load(p.file)
	must.NoError(t, err)
	inv.API.TokenFile = ""
	edit(inv)
	text, err := json.Marshal(inv)
	must.NoError(t, err)
	file := filepath.Join(t.TempDir(), "inventory.json")
	must.NoError(t, os.WriteFile(file, text, 0o600))
	return file
}

// existing has a run take the cluster for somebody's own.
func (p *provisioned) existing(r *run, overrides ...string) *run {
	r.Env = append(r.Env, "NOMAD_E2E=1", "NOMAD_ADDR="+p.API.Address, "NOMAD_TOKEN="+p.API.Token, "NOMAD_CACERT="+p.API.CACert,
		"NOMAD_CLIENT_CERT="+p.API.ClientCert, "NOMAD_CLIENT_KEY="+p.API.ClientKey, "NOMAD_TLS_SERVER_NAME="+p.API.TLSServerName)
	r.Env = append(r.Env, overrides...)
	return r
}

// jobs lists the IDs of all the jobs.
func (p *provisioned) jobs(t *testing.T) (ids []string) {
	jobs, _, err := p.client.Jobs().List(&api.QueryOptions{Namespace: api.AllNamespacesNamespace})
	must.NoError(t, err)
	for _, job := range jobs {
		ids = append(ids, job.ID)
	}
	return ids
}

func (p *provisioned) nodes(t *testing.T) map[string]*api.NodeListStub {
	list, _, err := p.client.Nodes().List(nil)
	must.NoError(t, err)
	nodes := map[string]*api.NodeListStub{}
	for _, node := range list {
		nodes[node.Name] = node
	}
	return nodes
}
