package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server/doctest"
)

// TestTheManualsCommandsExist covers what no guide's test runs: marked blocks, and commands within sentences.
func TestTheManualsCommandsExist(t *testing.T) {
	t.Parallel()
	root := newParser(new(cli)).Model.Node
	for _, wrong := range []string{"shard mvoe 3", "shard move 3 --too URL", "shard list|halt", "version now", "--date DIR serve"} {
		testenv.Equal(t, wrong+" is refused", exists(root, strings.Fields(wrong)) != nil, true)
	}
	for _, path := range doctest.Pages(t) {
		t.Run(path, func(t *testing.T) {
			page := doctest.Read(t, path)
			var calls [][]string
			for _, command := range page.Commands {
				calls = append(calls, command.Calls()...)
			}
			for _, span := range page.Spans {
				calls = append(calls, strings.Fields(span))
			}
			for _, call := range calls {
				if args, ok := doctest.GaojianArgs(call); ok {
					if err := exists(root, args); err != nil {
						t.Errorf("%s: %v", strings.Join(call, " "), err)
					}
				}
			}
		})
	}
}

func TestTheManualsFlagsAndVariablesExist(t *testing.T) {
	t.Parallel()
	known := map[string]bool{}
	testenv.OK(t, kong.Visit(newParser(new(cli)).Model, func(node kong.Visitable, next kong.Next) error {
		if flag, ok := node.(*kong.Flag); ok {
			known["--"+flag.Name], known[strings.Join(flag.Envs, "")] = true, true
		}
		return next(nil)
	}))
	other := regexp.MustCompile(`^GAOJIAN_(TEST_|ARCHIVE_|PARKED)`) // the tests' variables, and the broker's streams
	// These two pages are about other programs.
	files := slices.DeleteFunc(doctest.Pages(t), func(path string) bool { return path == "docs/development.md" || path == "docs/performance.md" })
	for _, path := range append(files, "deploy/compose.yml", "deploy/Dockerfile") {
		text, err := os.ReadFile(filepath.Join(testenv.Root(t), path))
		testenv.OK(t, err)
		for _, match := range regexp.MustCompile("GAOJIAN_[A-Z_]+|`--[a-z-]+").FindAllString(string(text), -1) {
			if name := strings.TrimPrefix(match, "`"); !known[name] && !other.MatchString(name) {
				t.Errorf("%s names %s, which no command has", path, name)
			}
		}
	}
}

// exists checks names alone: the manual's values are stand-ins, which kong's parser would refuse.
func exists(node *kong.Node, args []string) error {
	if len(args) == 0 || slices.Contains([]string{"--", ">", "|", "&", "…"}, args[0]) {
		return nil
	}
	word, rest := strings.Trim(args[0], "[]"), args[1:]
	if name, isFlag := strings.CutPrefix(word, "--"); isFlag {
		name, _, hasValue := strings.Cut(name, "=")
		for _, flag := range slices.Concat(node.AllFlags(false)...) {
			if flag.Name == name {
				if !flag.IsBool() && !hasValue && len(rest) > 0 {
					rest = rest[1:]
				}
				return exists(node, rest)
			}
		}
	} else if len(node.Positional) > 0 {
		return exists(node, rest)
	} else if one, others, several := strings.Cut(word, "|"); several {
		if err := exists(node, append([]string{one}, rest...)); err != nil {
			return err
		}
		return exists(node, append([]string{others}, rest...))
	} else if i := slices.IndexFunc(node.Children, func(child *kong.Node) bool { return child.Name == word }); i >= 0 {
		return exists(node.Children[i], rest)
	}
	if node.DefaultCmd != nil {
		return exists(node.DefaultCmd, args)
	}
	return fmt.Errorf("%s has no %s", node.Name, word)
}
