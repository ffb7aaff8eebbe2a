package runtimes

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/nomade2e/nomad-e2e/internal/sandbox"
)

// The images that every engine has. They are made from the machine's static busybox.
const (
	Image      = "busybox:1"
	PauseImage = "pause:1"
)

var commands = map[string][]string{
	Image: {"sh"},
	// The first process of a container ignores any signal that it does not handle.
	PauseImage: {"sh", "-c", "trap 'exit 0' INT TERM; sleep 2147483647 & wait"},
}

// IsOurs reports whether every engine has an image.
func IsOurs(image string) bool {
	ref, err := name.ParseReference(image)
	return err == nil && slices.Contains([]string{name.MustParseReference(Image).Name(), name.MustParseReference(PauseImage).Name()}, ref.Name())
}

// ourImages returns them as an archive for "docker load".
var ourImages = sync.OnceValues(func() (string, error) {
	files, err := busyboxFiles()
	if err != nil {
		return "", err
	}
	images := map[name.Reference]v1.Image{}
	for tag, command := range commands {
		image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
			OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"},
			Config: v1.Config{Cmd: command, Env: []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}},
		})
		if err != nil {
			return "", err
		}
		ref, _ := name.NewTag(tag) // ours are valid
		if images[ref], err = mutate.AppendLayers(image, static.NewLayer(files, types.DockerUncompressedLayer)); err != nil {
			return "", err
		}
	}
	var archive strings.Builder
	err = tarball.MultiRefWrite(images, &archive)
	return archive.String(), err
})

// busyboxFiles returns a root file system as a tar archive.
func busyboxFiles() ([]byte, error) {
	busybox, err := os.ReadFile(sandbox.Busybox)
	if err != nil {
		return nil, err
	}
	applets, err := exec.Command(sandbox.Busybox, "--list").Output()
	if err != nil {
		return nil, fmt.Errorf("listing busybox's applets: %w", err)
	}
	var buffer bytes.Buffer
	archive := tar.NewWriter(&buffer)
	add := func(header tar.Header, content string) {
		header.Size = int64(len(content))
		headerErr := archive.WriteHeader(&header)
		_, writeErr := io.WriteString(archive, content)
		err = errors.Join(err, headerErr, writeErr)
	}
	for _, dir := range strings.Fields("bin etc home root run usr usr/bin var var/www") {
		add(tar.Header{Typeflag: tar.TypeDir, Name: dir, Mode: 0o755}, "")
	}
	add(tar.Header{Typeflag: tar.TypeDir, Name: "tmp", Mode: 0o1777}, "")
	add(tar.Header{Name: "etc/passwd", Mode: 0o644}, "root:x:0:0:root:/root:/bin/sh\ndaemon:x:1:1:daemon:/usr/sbin:/bin/false\nwww-data:x:33:33:www-data:/var/www:/bin/false\nnobody:x:65534:65534:nobody:/home:/bin/false\n")
	add(tar.Header{Name: "etc/group", Mode: 0o644}, "root:x:0:\ndaemon:x:1:\nwww-data:x:33:\nnogroup:x:65534:\n")
	add(tar.Header{Name: "bin/busybox", Mode: 0o755}, string(busybox))
	add(tar.Header{Typeflag: tar.TypeSymlink, Name: "usr/bin/env", Linkname: "/bin/busybox"}, "")
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" {
			add(tar.Header{Typeflag: tar.TypeSymlink, Name: "bin/" + applet, Linkname: "busybox"}, "")
		}
	}
	err = errors.Join(err, archive.Close())
	return buffer.Bytes(), err
}

// Puller returns the path of an archive that holds an image.
type Puller func(ctx context.Context, image string) (path string, err error)

// Pull is the Puller of a process that has a network. It uses the user's own logins to registries, and keeps each image in
// the user's cache folder, so that a tag stands for the same image in every run.
func Pull(ctx context.Context, image string) (string, error) {
	ref, err := name.ParseReference(image)
	if err != nil {
		return "", err
	}
	if _, byDigest := ref.(name.Digest); byDigest {
		return "", fmt.Errorf("the image %s is named by its digest, which an engine learns only from a registry: name it by a tag", image)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(cache, "nomad-e2e", "images", fmt.Sprintf("%.16x.tar", sha256.Sum256([]byte(ref.Name()))))
	if existing(path) != "" {
		return path, nil
	}
	pulled, err := remote.Image(ref, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain), remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}))
	if err == nil {
		err = save(path, ref, pulled)
	}
	if err != nil {
		return "", fmt.Errorf("pulling %s: %w", image, err)
	}
	return path, nil
}

// save writes the whole archive or none, since several hosts and runs may ask for it at once.
func save(path string, ref name.Reference, image v1.Image) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	part, err := os.CreateTemp(filepath.Dir(path), "part-")
	if err != nil {
		return err
	}
	defer os.Remove(part.Name())
	if err := errors.Join(tarball.Write(ref, image, part), part.Close()); err != nil {
		return err
	}
	return os.Rename(part.Name(), path)
}
