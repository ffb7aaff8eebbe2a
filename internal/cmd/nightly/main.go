// Command nightly provisions machines with Terraform, runs the catalogue on
// them, always destroys them, and gates the results. docs/nightly.md describes it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"

	"github.com/nomade2e/nomad-e2e/internal/runner"
)

// The exit statuses, which are the gate's.
const (
	ship      = 0
	doNotShip = 1
	noVerdict = 2
)

func main() {
	var o options
	var leftover string
	flag.StringVar(&o.root, "root", "terraform/aws", "the Terraform root that provisions the cluster")
	flag.StringVar(&o.profile, "profile", runner.FullProfile, "core, full or release")
	flag.Func("baseline", "the results of an earlier release, to refuse regressions and changes against", nonEmpty(&o.baseline))
	flag.StringVar(&o.harness, "harness", "nomad-e2e", "the nomad-e2e command")
	flag.StringVar(&o.state, "state", "", "a new folder for the state and the secrets (default one in the user's cache folder)")
	flag.DurationVar(&o.limit, "limit", maxLimit, "the time for provisioning and scenarios; destroying comes on top")
	flag.Func("destroy", "only destroy what the run with this state folder has left", nonEmpty(&leftover))
	flag.Parse()
	if flag.NArg() > 0 {
		printError(fmt.Errorf("unexpected argument %q", flag.Arg(0)))
		os.Exit(noVerdict)
	}

	status, err := inWorker(func(ctx context.Context) (int, error) {
		if leftover != "" {
			return ship, destroyLeftover(leftover)
		}
		n, err := prepare(ctx, o)
		if err != nil {
			return noVerdict, err
		}
		return n.run(ctx), nil
	})
	if err != nil {
		printError(err)
		status = noVerdict
	}
	os.Exit(status)
}

// nonEmpty refuses an empty value, so that an unset shell variable cannot silently turn the flag off.
func nonEmpty(path *string) func(string) error {
	return func(value string) error {
		if *path = value; value == "" {
			return errors.New("it names no folder")
		}
		return nil
	}
}

func say(format string, args ...any) { fmt.Printf("nightly: "+format+"\n", args...) }

func printError(err error) { fmt.Fprintln(os.Stderr, "nightly:", err) }
