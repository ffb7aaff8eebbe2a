package host

import (
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Files reads a host's files, those in its /proc included, without running anything there for each.
type Files interface {
	// Peek reads those of some paths that are regular files, up to MaxPeek bytes of each.
	Peek(paths ...string) (map[string]File, error)
	// Entries maps the names in a folder to where each links, if it is a link. A missing folder has none.
	Entries(dir string) (map[string]string, error)
}

// MaxPeek is the most that Peek reads of a file.
const MaxPeek = 1 << 20

// File is a regular file.
type File struct {
	Content  []byte
	Perms    uint32
	UID, GID int
	Modified time.Time
}

// outside returns the path by which the harness reaches a file through the host's own mounts.
func (h *Local) outside(path string) string {
	return fmt.Sprintf("/proc/%d/root%s", h.cell.PID(), path)
}

func (h *Local) Peek(paths ...string) (map[string]File, error) {
	files := map[string]File{}
	for _, path := range paths {
		if file, ok := peek(h.outside(path)); ok {
			files[path] = file
		}
	}
	return files, nil
}

func peek(path string) (File, bool) {
	// A task can put a link or a FIFO in a file's place.
	opened, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return File{}, false
	}
	defer opened.Close()
	info, err := opened.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return File{}, false
	}
	content, err := io.ReadAll(io.LimitReader(opened, MaxPeek))
	owner := info.Sys().(*syscall.Stat_t)
	return File{content, uint32(info.Mode().Perm()), int(owner.Uid), int(owner.Gid), info.ModTime()}, err == nil
}

func (h *Local) Entries(dir string) (map[string]string, error) {
	list, _ := os.ReadDir(h.outside(dir)) // it goes when its task does
	entries := map[string]string{}
	for _, entry := range list {
		if entries[entry.Name()] = ""; entry.Type() == fs.ModeSymlink {
			entries[entry.Name()], _ = os.Readlink(filepath.Join(h.outside(dir), entry.Name()))
		}
	}
	return entries, nil
}

func (h *SSH) Peek(paths ...string) (map[string]File, error) {
	answer, err := h.call(append([]string{"peek", strconv.Itoa(MaxPeek)}, paths...)...)
	files := map[string]File{}
	for i, line := range strings.SplitN(answer, "\n", len(paths)) {
		var file File
		var seconds, nanos int64
		var content string
		// The content of an empty file is the one field that may be absent.
		if n, _ := fmt.Sscanf(line, "%o %d %d %d.%d %s", &file.Perms, &file.UID, &file.GID, &seconds, &nanos, &content); n >= 5 {
			file.Content, _ = base64.StdEncoding.DecodeString(content) // the keeper has just encoded it
			file.Perms, file.Modified = file.Perms&uint32(fs.ModePerm), time.Unix(seconds, nanos)
			files[paths[i]] = file
		}
	}
	return files, err
}

func (h *SSH) Entries(dir string) (map[string]string, error) {
	answer, err := h.call("entries", dir)
	list, _ := base64.StdEncoding.DecodeString(answer) // only an answer with an error holds anything else
	entries := map[string]string{}
	for _, entry := range splitNUL(list) {
		name, target, _ := strings.Cut(entry, "/")
		entries[name] = target
	}
	return entries, err
}
