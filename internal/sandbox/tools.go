package sandbox

import (
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// Tool finds a program on PATH, or in the sbin folders that a user's PATH often lacks.
func Tool(name string) (string, error) {
	path, err := exec.LookPath(name)
	for _, dir := range []string{"/usr/sbin", "/sbin"} {
		if err != nil {
			path, err = exec.LookPath(filepath.Join(dir, name))
		}
	}
	return path, err
}

// MissingPackages takes pairs of a program and its Debian package, and returns the packages of those not found.
func MissingPackages(tools [][2]string) (missing []string) {
	for _, tool := range tools {
		if _, err := Tool(tool[0]); err != nil {
			missing = append(missing, tool[1])
		}
	}
	return missing
}

func checkTools() error {
	missing := MissingPackages([][2]string{{"iptables", "iptables"}, {"nsenter", "util-linux"}, {"ss", "iproute2"}})
	// The exec driver's chroot has no shared libraries.
	if !isStatic(Busybox) {
		missing = append(missing, "busybox-static")
	}
	if len(missing) == 0 {
		return nil
	}
	return fmt.Errorf("local clusters need %s, which this machine lacks: on Debian or Ubuntu, run %sapt-get install %s",
		strings.Join(missing, " and "), wording.Either(os.Geteuid() == 0, "", "sudo "), strings.Join(missing, " "))
}

func isStatic(path string) bool {
	file, err := elf.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return !slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
}
