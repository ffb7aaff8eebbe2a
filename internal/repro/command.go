package repro

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/apiproxy"
	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
)

const (
	// commandPatience is how long a command may keep running on an idle, silent cluster.
	commandPatience = time.Minute

	maxOutput = 4 << 20
	maxQuoted = 2000

	// commandNotFound is the shell's exit status for that.
	commandNotFound = 127
)

type commandResult struct {
	output string
	status int
	// raw says that the output is a task's or a host's, and not Nomad's words.
	raw bool
	// Some request of the CLI has reached the server, or has failed to. On a host that is not known.
	onHost, answered, unanswered bool
}

// usageError matches what the CLI prints when it has not understood its arguments.
var usageError = regexp.MustCompile(`(?m)^(Usage: nomad|For additional help try|flag provided but not defined|invalid (boolean )?value .* for )`)

// badUsage reports whether the CLI gave up before it did anything, as for a typo, or a flag that its release lacks.
func (res commandResult) badUsage() bool {
	return res.status != 0 && usageError.MatchString(res.output)
}

// printsRawText matches the commands that pass on what a task has written.
var printsRawText = regexp.MustCompile(`^(alloc )?(logs|fs|exec) |^(job )?action `)

// redactedOutput keeps only known and short words of raw output, where a secret may be in any encoding.
func (p *interpreter) redactedOutput(res commandResult) string {
	if res.raw {
		return p.Text.ShortWords(res.output)
	}
	return p.Text.Scrub(res.output)
}

// quote formats the end of a command's output for a message.
func (p *interpreter) quote(res commandResult) string {
	// Scrubbed before it is cut, since a part of a secret might not be recognised as one.
	text := strings.TrimSpace(p.redactedOutput(res))
	if text == "" {
		return "it printed nothing"
	}
	if len(text) > maxQuoted {
		text = "..." + strings.ToValidUTF8(text[len(text)-maxQuoted:], "")
	}
	return "it printed:\n" + text
}

// execute runs a command, and cancels it once the cluster has been idle and silent for commandPatience.
func (p *interpreter) execute(raw bool, command func(context.Context) (string, error)) (commandResult, error) {
	ctx, cancel := context.WithCancel(p.Context())
	defer cancel()
	var gaveUp error
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		// Most commands are over long before this, and should not wait for the watcher's tick.
		select {
		case <-ctx.Done():
			return
		case <-time.After(5 * time.Second):
		}
		ended, err := p.Await("a command to end", commandPatience, func() bool { return ctx.Err() != nil })
		if gaveUp = err; err == nil && !ended {
			gaveUp = fmt.Errorf("it had not ended when the cluster had been silent for %s (if it monitors something, add -detach)", commandPatience)
		}
		cancel()
	}()
	output, err := command(ctx)
	cancel()
	<-watched

	res := commandResult{output: output, raw: raw}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		res.status, err = exit.ExitCode(), nil
	}
	if gaveUp != nil {
		err = fmt.Errorf("%w; %s", gaveUp, p.quote(res))
	}
	return res, cmp.Or(context.Cause(p.Context()), err)
}

// transcript is what the commands have printed.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

// transcribe adds a command to the evidence.
func (p *interpreter) transcribe(res commandResult) error {
	p.transcript.mu.Lock()
	defer p.transcript.mu.Unlock()
	fmt.Fprintf(&p.transcript.text, "# line %d, ended at %s with status %d\n%s\n%s\n",
		p.step.Line, history.Seconds(p.Journal.Now()), res.status, p.Text.Scrub(p.step.Action.String()), p.redactedOutput(res))
	return p.save(TranscriptName, p.transcript.text.String())
}

// checkExit adds a command to the evidence, and returns an error unless it has ended as it should.
func (p *interpreter) checkExit(want Outcome, res commandResult, err error) error {
	switch err = cmp.Or(err, p.transcribe(res)); {
	case err != nil:
		return err
	case want == Succeeds && res.status != 0:
		return fmt.Errorf("it exited with status %d; %s", res.status, p.quote(res))
	case want == Fails && res.status == 0:
		return fmt.Errorf("it succeeded, and should not have; %s", p.quote(res))
	}
	return nil
}

// server returns the leader. Without a quorum there is none to wait for, and the file may want to see the CLI fail.
func (p *interpreter) server() (*cluster.Agent, error) {
	if p.Cluster.HasQuorum() {
		return p.Cluster.AwaitLeader(p.Context())
	}
	return p.Cluster.SteadyServer(), nil
}

func (a Nomad) execute(p *interpreter) (res commandResult, err error) {
	args := make([]string, len(a.Args))
	for i, word := range a.Args {
		if args[i], err = p.expand(word); err != nil {
			return res, err
		}
	}
	server, err := p.server()
	if err != nil {
		return res, err
	}
	proxy, err := apiproxy.Start(net.IPv4(127, 0, 0, 1), server.API.Address(), p.Journal, p.checkJob, p.beforeWrite)
	if err != nil {
		return res, err
	}
	defer proxy.Close()
	res, err = p.execute(printsRawText.MatchString(strings.Join(args, " ")), func(ctx context.Context) (string, error) {
		var output cappedBuffer
		cmd := exec.CommandContext(ctx, p.Nomad.Path, args...)
		// Nothing else of the user's environment, which may hold tokens, proxies and values for a job's variables.
		cmd.Env = []string{
			"NOMAD_ADDR=" + proxy.Address, "NOMAD_TOKEN=" + p.Cluster.Token, "NOMAD_CLI_NO_COLOR=1", "NOMAD_CLI_SHOW_HINTS=0", "CHECKPOINT_DISABLE=1",
			"PATH=" + os.Getenv("PATH"), "HOME=" + p.folder, "TMPDIR=" + p.Cluster.Dir,
		}
		cmd.Env = append(cmd.Env, p.Cluster.CoverageEnv()...)
		cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = p.folder, &output, &output, time.Second
		err := cmd.Run()
		return string(output), err
	})
	// The CLI's own error messages are not raw text, so they stay readable.
	res.raw = res.raw && !res.badUsage() && (res.status == 0 || !strings.HasPrefix(res.output, "Error"))
	res.answered, res.unanswered = proxy.Answered.Load(), proxy.Unanswered.Load()
	return res, cmp.Or(history.Value(proxy.Refused.Load()), err)
}

// cappedBuffer drops what comes after maxOutput.
type cappedBuffer []byte

func (b *cappedBuffer) Write(text []byte) (int, error) {
	*b = append(*b, text[:min(len(text), maxOutput-len(*b))]...)
	return len(text), nil
}

func (a Nomad) run(p *interpreter) error {
	res, err := a.execute(p)
	switch err = p.checkExit(a.Outcome, res, err); {
	case err != nil:
		return err
	case a.Outcome == Fails && res.badUsage():
		// A usage error is not the refusal that the file expects.
		return p.notUnderstood(res)
	case a.Outcome == Either && res.status != 0 && !res.answered && !res.unanswered:
		// The file allows any failure, but a pass must not look as if the command had been tried.
		p.Unchecked("steps", fmt.Sprintf("line %d: the command failed before it asked a server anything", p.step.Line))
	}
	return nil
}

func (p *interpreter) notUnderstood(res commandResult) error {
	first, _, _ := strings.Cut(strings.TrimSpace(res.output), "\n")
	return fmt.Errorf("no server answered, since the CLI of %s does not understand the command: %s", p.Nomad.Version, first)
}

// script returns the command without any quotes around the whole of it, which only group its words.
func (a On) script() string {
	if words, err := splitWords(a.Command); err == nil && len(words) == 1 && a.Command[0] == '\'' {
		return words[0].text()
	}
	return a.Command
}

func (a On) execute(p *interpreter) (commandResult, error) {
	agent, err := p.agent(a.Host)
	if err != nil {
		return commandResult{}, err
	}
	script, err := p.fill(a.script())
	if err != nil {
		return commandResult{}, err
	}
	res, err := p.execute(true, func(ctx context.Context) (string, error) { return agent.Shell(ctx, script) })
	res.output, res.onHost = res.output[:min(len(res.output), maxOutput)], true
	return res, err
}

func (a On) run(p *interpreter) error {
	res, err := a.execute(p)
	if err = p.checkExit(a.Outcome, res, err); err == nil && a.Outcome == Fails && (res.badUsage() || res.status == commandNotFound) {
		return fmt.Errorf("the command was not found or not understood, so its failure proves nothing; %s", p.quote(res))
	}
	return err
}
