package coverage

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// covdata is the path of Go's tool that reads the metadata and counters which a program writes.
type covdata string

// findCovdata asks the go command once, since it checks its build of the tool each time that it is asked to run it.
func findCovdata(ctx context.Context) (covdata, error) {
	cmd := exec.CommandContext(ctx, "go", "tool", "-n", "covdata")
	cmd.Dir = "/" // a go.mod in the working folder could ask for a toolchain that has to be downloaded
	path, err := output(cmd)
	if err != nil {
		return "", fmt.Errorf("reading its counters takes \"go tool covdata\": put Go on PATH, or test a build without -cover (%w)", err)
	}
	return covdata(bytes.TrimSpace(path)), nil
}

// profile returns the sum of the counters in a folder, with a zero for each block that they do not mention.
func (c covdata) profile(dir string) (*profile, error) {
	if _, err := c.run(dir, "textfmt", "-o="+ProfileName); err != nil {
		return nil, err
	}
	text, err := os.Open(filepath.Join(dir, ProfileName))
	if err != nil {
		return nil, err
	}
	defer text.Close()
	return parseProfile(text)
}

var functionLine = regexp.MustCompile(`(?m)^(.+):(\d+):\t+(\S+)\t`)

func (c covdata) functions(dir string) (functions, error) {
	text, err := c.run(dir, "func")
	found := functions{}
	for _, match := range functionLine.FindAllStringSubmatch(string(text), -1) {
		line, _ := strconv.Atoi(match[2]) // the pattern has matched digits
		found[match[1]] = append(found[match[1]], function{Name: strings.TrimPrefix(match[3], "*"), Line: line})
	}
	return found, err
}

func (c covdata) run(dir string, args ...string) ([]byte, error) {
	// The folder is not named in -i, which would split its path at a comma.
	cmd := exec.Command(string(c), append(args, "-i=.")...)
	// Scenarios with short heartbeats are running beside it. It is over too soon for garbage collection to pay.
	cmd.Dir, cmd.Env = dir, []string{"GOMAXPROCS=1", "GOGC=400"}
	return output(cmd)
}

// output runs a command, and puts what it printed to stderr in any error.
func output(cmd *exec.Cmd) ([]byte, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	text, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %s", filepath.Base(cmd.Path), wording.OneLine(stderr.String()+" "+err.Error()))
	}
	return text, nil
}
