package worker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/media"
	"github.com/gaojian/gaojian/media/transfer"
)

// The names that mean something in the output directory. Every other file there is a rendition.
const (
	reportName   = "output.json" // a TaskOutput, whose URLs may be the names of files beside it
	durationName = "duration"    // in seconds
	coverName    = "cover"       // with any extension
)

const longestReport = 1 << 20

// badOutputError is a fault in what the program has left. Its problem quotes none of the program's text but a file's name.
type badOutputError struct {
	name, problem string
	cause         error // may be nil
}

func (e *badOutputError) Error() string { return fmt.Sprintf("%.100q %s", e.name, e.problem) }

func refusedOutput(problem string, cause error) *attemptFailure {
	return &attemptFailure{cause: cause, forCreator: fmt.Sprintf("the step's output was refused: %.400s", problem)}
}

// storeOutput uploads the files in the output directory, and returns what to complete the task with.
func (w *worker) storeOutput(ctx context.Context, task *apiv1.Task, directory *os.Root) (*apiv1.TaskOutput, *attemptFailure) {
	output, names, err := readOutput(directory)
	if bad, ok := errors.AsType[*badOutputError](err); ok {
		return nil, refusedOutput(bad.Error(), errors.Join(bad, bad.cause))
	} else if err != nil {
		return nil, &attemptFailure{cause: fmt.Errorf("read the output: %w", err)}
	}
	for _, name := range names {
		id, err := w.upload(ctx, task, directory, name)
		if _, refused := errors.AsType[*transfer.RefusedError](err); refused {
			return nil, refusedOutput(fmt.Sprintf("%.100q: %v", name, err), err)
		} else if err != nil {
			return nil, &attemptFailure{cause: fmt.Errorf("upload %q: %w", name, err)}
		}
		if output.GetCoverUrl() == name {
			output.CoverUrl = id.String()
		}
		for _, rendition := range output.GetRenditions() {
			if rendition.GetUrl() == name {
				rendition.Url = id.String()
			}
		}
	}
	return output, nil
}

func (w *worker) upload(ctx context.Context, task *apiv1.Task, directory *os.Root, name string) (media.ID, error) {
	file, err := directory.Open(name)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	return w.Files.Upload(ctx, task.GetOutputUrl(), io.NewSectionReader(file, 0, info.Size()))
}

// readOutput returns what the directory says, and the files that have yet to be uploaded. Their names stand in for their URLs.
func readOutput(directory *os.Root) (output *apiv1.TaskOutput, names []string, err error) {
	entries, err := fs.ReadDir(directory.FS(), ".")
	if err != nil {
		return nil, nil, err
	}
	for _, entry := range entries {
		if !entry.Type().IsRegular() {
			return nil, nil, &badOutputError{name: entry.Name(), problem: "is a link, a directory or a device, and only plain files are taken"}
		}
		if entry.Name() != reportName && entry.Name() != durationName {
			names = append(names, entry.Name())
		}
	}
	if output, err = readReport(directory); err != nil {
		return nil, nil, err
	}
	for _, name := range names {
		if err := addFile(output, directory, name); err != nil {
			return nil, nil, err
		}
	}
	return output, names, nil
}

func readReport(directory *os.Root) (*apiv1.TaskOutput, error) {
	output := new(apiv1.TaskOutput)
	text, err := readSmall(directory, reportName)
	if err == nil {
		err = protojson.Unmarshal(text, output)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, &badOutputError{name: reportName, problem: "is not a JSON object of duration_seconds, cover_url and renditions", cause: err}
	}
	if text, err = readSmall(directory, durationName); err == nil {
		output.DurationSeconds, err = strconv.ParseFloat(strings.TrimSpace(string(text)), 64)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, &badOutputError{name: durationName, problem: "does not hold a number of seconds", cause: err}
	}
	return output, nil
}

func readSmall(directory *os.Root, name string) ([]byte, error) {
	file, err := directory.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, longestReport))
}

// addFile makes a file the cover or a rendition, unless the report has already.
func addFile(output *apiv1.TaskOutput, directory *os.Root, name string) error {
	if output.GetCoverUrl() == name || slices.ContainsFunc(output.GetRenditions(), func(m *apiv1.Media) bool { return m.GetUrl() == name }) {
		return nil
	}
	if strings.TrimSuffix(name, path.Ext(name)) == coverName {
		if output.GetCoverUrl() != "" {
			return &badOutputError{name: name, problem: "is a second cover"}
		}
		output.CoverUrl = name
		return nil
	}
	file, err := directory.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	kind, err := media.TypeOf(file)
	if err != nil {
		return err
	}
	// Renditions become public, which a log that the program has left behind must not.
	if kind == media.Unknown || kind.IsImage() {
		return &badOutputError{name: name, problem: "is not video or audio, and is not named cover"}
	}
	output.Renditions = append(output.Renditions, &apiv1.Media{Url: name})
	return nil
}
