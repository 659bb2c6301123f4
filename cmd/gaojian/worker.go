package main

import (
	"errors"
	"os/exec"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/server/worker"
)

type workerCmd struct {
	remote
	Step      string   `required:"" placeholder:"NAME" help:"The step whose tasks to do."`
	Parallel  int      `default:"1" help:"How many tasks to do at once."`
	UntilIdle bool     `help:"Exit when no task is waiting."`
	Command   []string `arg:"" help:"The program and its arguments, after --. It gets the task as JSON on its standard input, and {input}, {output}, {filename}, {aid} and {cid} in its arguments are filled in. {input} is a copy of the part's upload. {output} is a directory for what it makes: cover.jpg, renditions, a file named duration with the seconds, and output.json. Exit status 0 passes the task, 65 fails it for good, and any other fails the attempt. The creator is shown only the last line of standard error that begins with the value of the variable CREATOR_MARK."`
}

func (c *workerCmd) Run(e *env) error {
	if c.Parallel < 1 {
		return errors.New("--parallel must be at least 1")
	}
	// A mistyped program must not use up every task's attempts.
	program, err := exec.LookPath(c.Command[0])
	if err != nil {
		return err
	}
	conn, err := c.connect(e, auth.Principal{Role: auth.Worker})
	if err != nil {
		return err
	}
	config := worker.Config{
		Step: c.Step, Parallel: c.Parallel, UntilIdle: c.UntilIdle, Program: program, Args: c.Command[1:], Stdout: e.stdout, Stderr: e.stderr,
	}
	if config.MovesFiles() {
		if config.Files, err = conn.files(e, 0); err != nil {
			return err
		}
	}
	return worker.Run(e, apiv1.NewTaskServiceClient(conn), config)
}
