// Package userfile reads the files that a user names, which may be pipes or devices.
package userfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxBytes is the size of the largest file that Read accepts. docs/running.md states it.
const MaxBytes = 1 << 20

// pipeTimeout is how long a pipe's writer has to finish.
var pipeTimeout = 30 * time.Second

// Open opens a file of any size. Unlike os.Open it does not wait for a pipe to get a writer.
func Open(path string) (io.ReadCloser, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	_ = file.SetReadDeadline(time.Now().Add(pipeTimeout)) // it fails for a regular file, which needs none
	reader := bufio.NewReader(file)
	if info, err := file.Stat(); err == nil && info.Mode().Type() == fs.ModeNamedPipe {
		// A failed command, as in <(cat missing.yaml), must not look like an empty file.
		if _, err := reader.Peek(1); errors.Is(err, io.EOF) {
			return nil, errors.Join(refuse(path, "it is a pipe that nothing writes to"), file.Close())
		}
	}
	return struct {
		io.Reader
		io.Closer
	}{reader, file}, nil
}

// refuse returns a PathError, so that a caller can drop a path that may be a secret given by mistake.
func refuse(path, why string) error {
	return &fs.PathError{Op: "read", Path: path, Err: errors.New(why)}
}

// Read returns a file's text, after Clean. It reads a pipe only once.
func Read(path string) ([]byte, error) {
	pipeCache.Lock()
	defer pipeCache.Unlock()
	if text, ok := pipeCache.text[path]; ok {
		return text, nil
	}
	file, err := Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, MaxBytes+1))
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, refuse(path, fmt.Sprint("its writer has not finished after ", pipeTimeout))
	case err != nil:
		return nil, err
	case len(text) > MaxBytes:
		return nil, refuse(path, "it is too large: no file may be larger than 1 MiB")
	}
	text = Clean(text)
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || isDescriptor(path) {
		pipeCache.text[path] = text
	}
	return text, nil
}

// isDescriptor reports whether a path names one of this process's descriptors, which another may not have.
func isDescriptor(path string) bool {
	return strings.HasPrefix(path, "/dev/fd/") || strings.HasPrefix(path, "/proc/self/") || path == "/dev/stdin"
}

// Clean decodes text by its byte-order mark, if it has one, and converts Windows line ends.
func Clean(text []byte) []byte {
	text, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), text) // the decoders replace what is invalid, and do not fail
	return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
}

var pipeCache = struct {
	sync.Mutex
	text map[string][]byte
}{text: map[string][]byte{}}

// Drained returns the text of the pipes that have been read, for a program that is about to execute itself again.
func Drained() map[string][]byte {
	pipeCache.Lock()
	defer pipeCache.Unlock()
	return maps.Clone(pipeCache.text)
}

// Inherit makes Read return what Drained returned in the parent process.
func Inherit(drained map[string][]byte) {
	pipeCache.Lock()
	defer pipeCache.Unlock()
	maps.Copy(pipeCache.text, drained)
}
