package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/gaojian/gaojian/internal/doctest"
	"github.com/gaojian/gaojian/internal/testenv"
)

// TestTheManualsCommandsExist covers what no guide's test runs: marked blocks, and commands within sentences.
func TestTheManualsCommandsExist(t *testing.T) {
	t.Parallel()
	root := kong.Must(new(cli)).Model.Node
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
