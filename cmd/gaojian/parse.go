package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/alecthomas/kong"
	"github.com/willabides/kongplete"
)

const variablePrefix = "GAOJIAN"

func newParser(root *cli, options ...kong.Option) *kong.Kong {
	return kong.Must(root, append(options,
		kong.Name("gaojian"),
		kong.Description("Gaojian (稿件) is the system of record for a video platform's archives."),
		kong.DefaultEnvars(variablePrefix),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}),
		// Only if it has a resolver does Kong let a flag override a variable that it cannot read.
		kong.Resolvers(kong.ResolverFunc(func(*kong.Context, *kong.Path, *kong.Flag) (any, error) { return nil, nil })),
	)...)
}

// parse fills root from the arguments and the variables. It exits if it has printed help or completions.
func parse(root *cli, args []string, stdout, stderr io.Writer) (*kong.Context, error) {
	parser := newParser(root, kong.Writers(stdout, stderr))
	kongplete.Complete(parser)
	if err := screen(args); err != nil {
		return nil, err
	}
	switch {
	case len(args) == 0:
		args = []string{"--help"}
	case args[0] == "help":
		args = slices.Concat(args[1:], []string{"--help"})
	case args[0] == "--version":
		args = slices.Concat([]string{"version"}, args[1:])
	}
	command, err := parser.Parse(args)
	if failure, ok := errors.AsType[*kong.ParseError](err); ok {
		name := "gaojian"
		if node := failure.Context.Selected(); node != nil {
			name = node.FullPath()
		}
		return nil, fmt.Errorf("%s (see `%s --help`)", withoutSecrets(err.Error()), name)
	}
	return command, err
}

// screen keeps from Kong what it would misread. It turns bytes that are not UTF-8 into U+FFFD,
// and takes an empty variable for a value, so that GAOJIAN_LISTEN= would listen on every interface.
func screen(args []string) error {
	const advice = "is not UTF-8; set the terminal's encoding, or rename the file"
	if i := slices.IndexFunc(args, func(arg string) bool { return !utf8.ValidString(arg) }); i >= 0 {
		return fmt.Errorf("argument %d %s", i+1, advice)
	}
	for _, variable := range os.Environ() {
		switch name, value, _ := strings.Cut(variable, "="); {
		case !strings.HasPrefix(name, variablePrefix+"_"):
		case !utf8.ValidString(value):
			return fmt.Errorf("%s %s", name, advice)
		case value == "":
			if err := os.Unsetenv(name); err != nil {
				return err
			}
		}
	}
	return nil
}

var (
	variableValue = regexp.MustCompile(`(?s)(\(from envar \w+)=".*"\)`)
	urlPassword   = regexp.MustCompile(`(://[^:/\s]*:)\S*@`)
)

// withoutSecrets censors Kong's errors, which quote the arguments and variables that they are about.
func withoutSecrets(text string) string {
	return urlPassword.ReplaceAllString(variableValue.ReplaceAllString(text, "$1)"), "$1…@")
}
