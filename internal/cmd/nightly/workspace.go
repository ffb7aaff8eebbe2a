package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/gofrs/flock"
)

// The files in the state folder.
const (
	workspaceName = "nightly.json"
	lockName      = "lock"
	inputsName    = "inputs.tfvars.json"
	stateName     = "terraform.tfstate"
	begunName     = "begun"
	inventoryName = "inventory.json"
)

// workspace is the private state folder, with the secrets and all that a later destroy needs.
type workspace struct {
	Root string `json:"root"`
	Log  string `json:"log"`
	// Variables are the TF_VAR pairs of the environment, without which Terraform will not destroy.
	Variables []string `json:"variables"`
	// Owner is the process that holds the lock, unless it has died.
	Owner int `json:"owner"`

	dir  string
	lock *flock.Flock
}

func (w *workspace) path(name string) string { return filepath.Join(w.dir, name) }

func newWorkspace(dir, root, out string, in inputs) (*workspace, error) {
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return nil, err
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, fmt.Errorf("the state folder must be a new one: %w", err)
	}
	w := &workspace{Root: root, Log: filepath.Join(out, terraformLogName), dir: dir, lock: flock.New(filepath.Join(dir, lockName))}
	for _, pair := range os.Environ() {
		if strings.HasPrefix(pair, "TF_VAR_") {
			w.Variables = append(w.Variables, pair)
		}
	}
	in.SecretsDir = w.path("secrets")
	return w, errors.Join(w.acquire(), w.save(inputsName, in))
}

func (w *workspace) acquire() error {
	if err := w.lock.Lock(); err != nil {
		return err
	}
	w.Owner = os.Getpid()
	return w.save(workspaceName, w)
}

func (w *workspace) save(name string, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return os.WriteFile(w.path(name), text, 0o600)
}

// destroyLeftover cleans up after a run that was killed or failed to destroy. It stops a live run first.
func destroyLeftover(dir string) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	w := &workspace{dir: dir, lock: flock.New(filepath.Join(dir, lockName))}
	text, err := os.ReadFile(w.path(workspaceName))
	if err == nil {
		err = json.Unmarshal(text, w)
	}
	if err != nil || w.Owner <= 0 {
		return fmt.Errorf("%s is not the state folder of a run with something left to destroy", dir)
	}

	if free, err := w.lock.TryLock(); err != nil {
		return err
	} else if !free {
		say("stopping the run that still uses %s", dir)
		_ = syscall.Kill(w.Owner, syscall.SIGTERM) // it may have just ended
	}
	if err := w.acquire(); errors.Is(err, fs.ErrNotExist) {
		return nil // the run destroyed everything, and removed its folder
	} else if err != nil {
		return err
	}
	for _, pair := range w.Variables {
		name, value, _ := strings.Cut(pair, "=")
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	return w.destroy()
}
