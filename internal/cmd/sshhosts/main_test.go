package main

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"github.com/shoenig/test/must"
)

const asProgram = "SSHHOSTS_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	m.Run()
}

// login defines a shell function that runs its argument as root on the only host, checking the host's key.
const login = `
field() { echo "$TF_VAR_hosts" | sed "s/.*\"$1\":\"\([^\"]*\)\".*/\1/"; }
echo "$(field address) $(field host_key)" >known_hosts
as_root() {
	echo "$1" | ssh -F /dev/null -o UserKnownHostsFile=known_hosts -o BatchMode=yes \
		-i "$TF_VAR_ssh_key_file" "$TF_VAR_ssh_user@$(field address)" sudo -n sh -e
}
`

func besideOneHost(t *testing.T, script string) *exec.Cmd {
	t.Helper()
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		t.Skip("sshhosts needs root on Linux")
	}
	self, err := os.Executable()
	must.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), self, "-hosts", "1", "sh", "-ec", login+script)
	cmd.Env, cmd.Dir = append(os.Environ(), asProgram+"=1"), t.TempDir()
	return cmd
}

func TestHostKeepsItsWritesToItself(t *testing.T) {
	cmd := besideOneHost(t, `as_root "touch /etc/$NAME /usr/$NAME /var/$NAME /root/$NAME /run/$NAME; test ! -w /"`)
	const name = "written-on-an-ssh-host"
	cmd.Env = append(cmd.Env, "NAME="+name)
	output, err := cmd.CombinedOutput()
	must.NoError(t, err, must.Sprint(string(output)))
	for _, dir := range []string{"/etc", "/usr", "/var", "/root", "/run"} {
		must.FileNotExists(t, filepath.Join(dir, name))
	}
	users, err := os.ReadFile("/etc/passwd")
	must.NoError(t, err)
	must.StrNotContains(t, string(users), user+":")
}

func TestLeftoversFailTheRun(t *testing.T) {
	cmd := besideOneHost(t, `as_root 'mkdir /opt/left; mount -t tmpfs tmpfs /opt/left; iptables -t raw -N LEFT; sleep 600 >/dev/null 2>&1 &'`)
	output, _ := cmd.CombinedOutput()
	must.Eq(t, 1, cmd.ProcessState.ExitCode(), must.Sprint(string(output)))
	for _, thing := range []string{"left on host1", "file /opt/left", "mount /opt/left", "firewall -N LEFT", " sleep\n"} {
		must.StrContains(t, string(output), thing)
	}
}

func TestInterruptedCommandKeepsItsHostsAndItsStatus(t *testing.T) {
	cmd := besideOneHost(t, `trap 'as_root true; exit 7' TERM; echo ready; while :; do sleep 0.1 || true; done`)
	stdout, err := cmd.StdoutPipe()
	must.NoError(t, err)
	must.NoError(t, cmd.Start())
	_, err = bufio.NewReader(stdout).ReadString('\n')
	must.NoError(t, err)
	must.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
	must.Error(t, cmd.Wait())
	must.Eq(t, 7, cmd.ProcessState.ExitCode())
}
