package host

import (
	"encoding/base64"
	"strconv"
	"strings"
)

// remoteProc is a /proc that the keeper reads for us.
type remoteProc struct{ host *SSH }

func (r remoteProc) pids() ([]int, error) {
	paths, err := r.host.ask("tasks")
	return numbers(strings.FieldsFunc(paths, func(c rune) bool { return c == '/' || c == '\n' })), err
}

func (r remoteProc) identify(pid int) (process *Process, decided bool) {
	answer, err := r.host.ask("inspect", strconv.Itoa(pid))
	var files [][]byte
	for line := range strings.Lines(answer) {
		content, _ := base64.StdEncoding.DecodeString(line) // only an answer with an error holds anything else
		files = append(files, content)
	}
	if err != nil || len(files) != 4 || len(files[2]) == 0 {
		return nil, false
	}
	if !startsTasks(files[0]) {
		return nil, true
	}
	return newProcess(pid, files[1], variables(files[2]), files[3]), true
}

func (remoteProc) alive(int) bool { return true }
