package userfile

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shoenig/test/must"
)

func TestOnlyHowAFileWasSavedIsUndone(t *testing.T) {
	for saved, want := range map[string]string{
		"a \n\tb\r\t\n\n":             "a \n\tb\r\t\n\n",
		"\ufeffa \r\n":                "a \n",
		"\xff\xfea\x00\r\x00\n\x00":   "a\n",
		strings.Repeat("a", MaxBytes): strings.Repeat("a", MaxBytes),
	} {
		path := filepath.Join(t.TempDir(), "file")
		must.NoError(t, os.WriteFile(path, []byte(saved), 0o600))
		text, err := Read(path)
		must.NoError(t, err)
		must.Eq(t, want, string(text))
	}
}

// pipe returns the path that a shell gives for <(command), and the end that the command writes to.
func pipe(t *testing.T) (string, *os.File) {
	r, w, err := os.Pipe()
	must.NoError(t, err)
	path := fmt.Sprint("/dev/fd/", r.Fd())
	t.Cleanup(func() {
		r.Close()
		w.Close()
		delete(pipeCache.text, path)
	})
	return path, w
}

func TestAPipeIsReadOnceAndRemembered(t *testing.T) {
	path, w := pipe(t)
	go func() {
		fmt.Fprint(w, strings.Repeat("a", 100_000)) // more than a pipe holds
		w.Close()
	}()
	for range 2 {
		text, err := Read(path)
		must.NoError(t, err)
		must.Len(t, 100_000, text)
	}
	must.MapContainsKey(t, Drained(), path)
}

func TestWhatNeverEndsIsRefused(t *testing.T) {
	defer func(was time.Duration) { pipeTimeout = was }(pipeTimeout)
	pipeTimeout = 50 * time.Millisecond
	fifo := filepath.Join(t.TempDir(), "fifo")
	must.NoError(t, syscall.Mkfifo(fifo, 0o600))
	silent, _ := pipe(t)
	failed, w := pipe(t)
	must.NoError(t, w.Close())

	for path, want := range map[string]string{
		"/dev/zero": "too large", fifo: "nothing writes to", failed: "nothing writes to", silent: "has not finished", t.TempDir(): "is a directory",
	} {
		_, err := Read(path)
		must.ErrorContains(t, err, want)
		must.ErrorContains(t, err, path)
	}
}
