package sandbox

import (
	"encoding/gob"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/nomade2e/nomad-e2e/internal/userfile"
)

// drainedPipes returns an in-memory file with what the outer process has read from pipes, such as --known <(cat file).
// The inner process parses the same arguments, and would find the pipes empty.
func drainedPipes() (*os.File, error) {
	fd, err := unix.MemfdCreate("pipes", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "pipes")
	if err = gob.NewEncoder(file).Encode(userfile.Drained()); err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func inheritPipes() error {
	file := os.NewFile(pipesFD, "pipes")
	defer file.Close()
	var drained map[string][]byte
	err := gob.NewDecoder(file).Decode(&drained)
	userfile.Inherit(drained)
	return err
}
