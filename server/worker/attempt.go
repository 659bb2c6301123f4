package worker

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gaojian/gaojian/api/rpc"
	apiv1 "github.com/gaojian/gaojian/api/v1"
)

const (
	killPatience = 5 * time.Second // between SIGTERM and SIGKILL
	exitBadInput = 65              // EX_DATAERR of sysexits.h

	inputPlaceholder    = "{input}"
	outputPlaceholder   = "{output}"
	filenamePlaceholder = "{filename}"
)

var (
	errNoPart      = errors.New("the worker wants a part's filename, and this step is on the whole archive")
	errNotAnUpload = errors.New("the part names a file that was not uploaded here; upload the video, and give the part that file")
)

// attemptFailure is why an attempt failed. The cause and the last line of standard
// error may hold credentials, so they stay in the worker's log.
type attemptFailure struct {
	cause      error
	lastLine   string
	forCreator string // may be empty
	permanent  bool
}

// attempt fetches a task's input, runs the program, and stores its output. The failure is nil if the task has passed.
func (w *worker) attempt(ctx context.Context, task *apiv1.Task) (*apiv1.TaskOutput, *attemptFailure) {
	if !w.MovesFiles() {
		return nil, w.execute(ctx, task, new(workspace))
	}
	if w.uses(inputPlaceholder) && task.GetInputUrl() == "" {
		return nil, &attemptFailure{cause: errNotAnUpload, forCreator: errNotAnUpload.Error(), permanent: true}
	}
	space, err := newWorkspace()
	if err != nil {
		return nil, &attemptFailure{cause: err}
	}
	defer space.remove(w.log)
	if w.uses(inputPlaceholder) {
		if err := space.fetch(ctx, w.Files, task.GetInputUrl()); err != nil {
			return nil, &attemptFailure{cause: fmt.Errorf("fetch the input: %w", err)}
		}
	}
	if failure := w.execute(ctx, task, space); failure != nil {
		return nil, failure
	}
	return w.storeOutput(ctx, task, space.output)
}

// execute runs the program for a task, and returns nil if it passed.
func (w *worker) execute(ctx context.Context, task *apiv1.Task, space *workspace) *attemptFailure {
	args, err := fillIn(w.Args, task, space)
	if errors.Is(err, errNoPart) {
		return &attemptFailure{cause: err}
	} else if err != nil {
		return &attemptFailure{cause: err, forCreator: err.Error(), permanent: true}
	}
	var input bytes.Buffer
	encoder := json.NewEncoder(&input)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(rpc.JSON{Message: task}); err != nil {
		return &attemptFailure{cause: err}
	}
	stderr := newStderrLines()
	cmd := exec.CommandContext(ctx, w.Program, args...) //nolint:gosec // The operator names the program, and fillIn checks the rest.
	cmd.Stdin, cmd.Stdout, cmd.Stderr = &input, w.Stdout, io.MultiWriter(stderr, w.Stderr)
	// The program reads strangers' files, and has no need of our token.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "GAOJIAN_") })
	cmd.Env = append(cmd.Env, "TRACEPARENT="+task.GetTraceparent(), "CREATOR_MARK="+stderr.mark)
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, killPatience
	if err = cmd.Run(); err == nil || errors.Is(err, exec.ErrWaitDelay) {
		return nil
	}
	stderr.endLine()
	// Where the files are kept is not the creator's business.
	reason := stderr.marked
	for i, template := range w.Args {
		if strings.Contains(template, filenamePlaceholder) {
			reason = strings.ReplaceAll(reason, args[i], task.GetPart().GetFilename())
		}
	}
	if space.directory != "" {
		reason = strings.ReplaceAll(reason, space.directory+string(filepath.Separator), "")
	}
	return &attemptFailure{cause: err, lastLine: stderr.last, forCreator: reason, permanent: cmd.ProcessState.ExitCode() == exitBadInput}
}

// fillIn replaces the placeholders. A creator chose the filename, so it may not
// leave the directory that it is put in, or read as an option or a URL.
func fillIn(templates []string, task *apiv1.Task, space *workspace) ([]string, error) {
	filename := task.GetPart().GetFilename()
	values := strings.NewReplacer(
		inputPlaceholder, space.inputPath, outputPlaceholder, space.outputPath, filenamePlaceholder, filename,
		"{aid}", strconv.FormatInt(task.GetAid(), 10), "{cid}", strconv.FormatInt(task.GetPart().GetCid(), 10))
	args := make([]string, len(templates))
	for i, template := range templates {
		switch before, _, named := strings.Cut(template, filenamePlaceholder); {
		case !named:
		case task.GetPart() == nil:
			return nil, errNoPart
		case !filepath.IsLocal(filename), !strings.Contains(before, "/") && (strings.ContainsAny(filename[:1], "-@") || strings.Contains(filename, ":")):
			return nil, fmt.Errorf("the filename %.200q is not a plain relative path", filename)
		}
		args[i] = values.Replace(template)
	}
	return args, nil
}
