package sandbox

import (
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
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

// missingPackages lists what local clusters need and this machine lacks, by Debian's package names.
func missingPackages() []string {
	var missing []string
	for _, tool := range []struct{ name, pkg string }{{"iptables", "iptables"}, {"nsenter", "util-linux"}, {"ss", "iproute2"}} {
		if _, err := Tool(tool.name); err != nil {
			missing = append(missing, tool.pkg)
		}
	}
	// The exec driver's chroot has no libraries.
	if !isStatic(Busybox) {
		missing = append(missing, "busybox-static")
	}
	return missing
}

func checkTools() error {
	missing := missingPackages()
	if len(missing) == 0 {
		return nil
	}
	sudo := "sudo "
	if os.Geteuid() == 0 {
		sudo = ""
	}
	return fmt.Errorf("local clusters need %s, which this machine lacks: on Debian or Ubuntu, run %sapt-get install %s",
		strings.Join(missing, " and "), sudo, strings.Join(missing, " "))
}

func isStatic(path string) bool {
	file, err := elf.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return !slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
}
