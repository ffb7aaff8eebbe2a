package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/hashicorp/terraform-exec/tfexec"

	"github.com/nomade2e/nomad-e2e/internal/wording"
)

func (w *workspace) terraform(log io.Writer) (*tfexec.Terraform, error) {
	// SetEnv would refuse to pass on the TF_VAR variables.
	if err := errors.Join(os.Setenv("TF_DATA_DIR", w.path("data")), os.Setenv("CHECKPOINT_DISABLE", "1")); err != nil {
		return nil, err
	}
	tf, err := tfexec.NewTerraform(w.Root, "terraform")
	if err != nil {
		return nil, err
	}
	tf.SetStderr(log)
	// When a context ends, Terraform gets one SIGINT, and this long to save its state.
	return tf, tf.SetWaitDelay(windDown)
}

// provision returns the path of the inventory.
func (w *workspace) provision(ctx context.Context) (string, error) {
	log := &terraformLog{path: w.Log, begun: w.path(begunName)}
	tf, err := w.terraform(log)
	if err != nil {
		return "", err
	}
	// A root's own backend could hold the state of machines that are not ours to destroy.
	if err := tf.Init(ctx, tfexec.Backend(false)); err != nil {
		return "", fmt.Errorf("terraform init: %w", err)
	}
	state := tfexec.State(w.path(stateName)) //nolint:staticcheck // a backend would have to be declared in the root
	if err := tf.ApplyJSON(ctx, log, state, tfexec.VarFile(w.path(inputsName))); err != nil {
		return "", log.explain(err)
	}

	tf.SetStdout(io.Discard) // outputs are secret
	outputs, err := tf.Output(ctx, state)
	if err != nil {
		return "", fmt.Errorf("terraform output: %w", err)
	}
	var inventory string
	if json.Unmarshal(outputs["inventory"].Value, &inventory) != nil {
		return "", fmt.Errorf("%s has no output named inventory that is text", w.Root)
	}
	return w.path(inventoryName), os.WriteFile(w.path(inventoryName), []byte(inventory), 0o600)
}

// destroy takes no context, since nothing but its own time limit may stop it.
func (w *workspace) destroy() error {
	if err := w.destroyResources(); err != nil {
		self, _ := os.Executable() // the worker was started by this path
		return fmt.Errorf("destroying failed: %w\nThe machines may still exist, so their state is kept. To finish the job, run:\n  %s -destroy %s",
			err, wording.Quote(self), wording.Quote(w.dir))
	}
	return os.RemoveAll(w.dir)
}

func (w *workspace) destroyResources() error {
	if state, err := os.Stat(w.path(stateName)); errors.Is(err, fs.ErrNotExist) || err == nil && state.Size() == 0 {
		if _, err := os.Stat(w.path(begunName)); err == nil {
			return errors.New("Terraform began to make resources, and saved no state") //nolint:staticcheck // it is a name
		}
	}
	// Whatever kept apply from starting, such as a missing variable, would fail destroy too.
	if w.madeNothing() {
		return nil
	}
	say("destroying")
	log := &terraformLog{path: w.Log}
	tf, err := w.terraform(log)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), destroyLimit)
	defer cancel()
	state := tfexec.State(w.path(stateName)) //nolint:staticcheck // as in provision
	return log.explain(tf.DestroyJSON(ctx, log, state, tfexec.VarFile(w.path(inputsName)), tfexec.LockTimeout("1m")))
}

// madeNothing is false for a state that cannot be read, which Terraform then reports.
func (w *workspace) madeNothing() bool {
	text, err := os.ReadFile(w.path(stateName))
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	var state struct{ Resources []json.RawMessage }
	return len(text) == 0 || json.Unmarshal(text, &state) == nil && len(state.Resources) == 0
}
