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
	// Use our own environment, since tfexec's SetEnv refuses TF_VAR variables.
	if err := errors.Join(os.Setenv("TF_DATA_DIR", w.path("data")), os.Setenv("CHECKPOINT_DISABLE", "1")); err != nil {
		return nil, err
	}
	tf, err := tfexec.NewTerraform(w.Root, "terraform")
	if err != nil {
		return nil, err
	}
	tf.SetStderr(log)
	// When a context ends, Terraform gets one SIGINT, and this long to save its state.
	return tf, tf.SetWaitDelay(gracePeriod)
}

// provision returns the path of the inventory.
func (w *workspace) provision(ctx context.Context) (string, error) {
	log := &terraformLog{path: w.Log, begun: w.path(begunName)}
	tf, err := w.terraform(log)
	if err != nil {
		return "", err
	}
	// Ignore the root's backend: its state could list machines that we must not destroy.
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
	// Skip Terraform if it made nothing: whatever stopped apply, such as a missing variable, would fail destroy too.
	// A state that cannot be read is left for Terraform to report.
	text, err := os.ReadFile(w.path(stateName))
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(text) == 0 {
		if _, err := os.Stat(w.path(begunName)); err == nil {
			return errors.New("Terraform began to make resources, and saved no state") //nolint:staticcheck // it is a name
		}
		return nil
	}
	var saved struct{ Resources []json.RawMessage }
	if json.Unmarshal(text, &saved) == nil && len(saved.Resources) == 0 {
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
