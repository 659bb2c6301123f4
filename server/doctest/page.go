package doctest

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/text"
	"mvdan.cc/sh/v3/syntax"

	"github.com/gaojian/gaojian/internal/testenv"
)

// Page is what a Markdown file asks its reader to type.
type Page struct {
	Commands []Command
	// Listings are the blocks that are not commands, by language.
	Listings map[string][]string
	// Spans are the pieces of code within sentences and tables.
	Spans []string
	// Links are the destinations of links and images, and Anchors those that headings give.
	Links, Anchors []string
}

// Command is one statement of an sh block, or a whole sql block.
type Command struct {
	Where, Text string
	Shell       *syntax.Stmt // nil for SQL
	NotRun      bool
}

// Pages returns the path of every page of the manual, from the repository's root.
func Pages(t testing.TB) []string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(testenv.Root(t), "docs", "*.md"))
	testenv.OK(t, err)
	pages := []string{"README.md"}
	for _, file := range files {
		pages = append(pages, "docs/"+filepath.Base(file))
	}
	return pages
}

// Read parses a page, given its path from the repository's root.
func Read(t testing.TB, path string) Page {
	t.Helper()
	source, err := os.ReadFile(filepath.Join(testenv.Root(t), path))
	testenv.OK(t, err)
	page, err := parse(path, source)
	testenv.OK(t, err)
	return page
}

var punctuation = regexp.MustCompile(`[^\pL\pN _-]`)

func parse(path string, source []byte) (Page, error) {
	page := Page{Listings: map[string][]string{}}
	err := ast.Walk(goldmark.DefaultParser().Parse(text.NewReader(source)), func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch node := node.(type) {
		case *ast.Text:
			if node.Parent().Kind() == ast.KindCodeSpan {
				page.Spans = append(page.Spans, string(node.Value(source)))
			}
		case *ast.Link:
			page.Links = append(page.Links, string(node.Destination))
		case *ast.Image:
			page.Links = append(page.Links, string(node.Destination))
		case *ast.Heading:
			words := punctuation.ReplaceAllString(string(node.Lines().Value(source)), "")
			page.Anchors = append(page.Anchors, strings.ReplaceAll(strings.ToLower(words), " ", "-"))
		case *ast.CodeBlock:
			return ast.WalkStop, fmt.Errorf("%s: fence the indented block %q", path, node.Lines().Value(source))
		case *ast.FencedCodeBlock:
			if node.Info == nil {
				return ast.WalkStop, fmt.Errorf("%s: name the language of the block %q, or call it text", path, node.Lines().Value(source))
			}
			line := 1 + bytes.Count(source[:node.Info.Segment.Start], []byte("\n"))
			return ast.WalkContinue, page.add(path, line, string(node.Info.Value(source)), string(node.Lines().Value(source)))
		}
		return ast.WalkContinue, nil
	})
	return page, err
}

func (p *Page) add(path string, line int, info, body string) error {
	language, mark, marked := strings.Cut(info, " ")
	switch {
	case marked && !strings.HasPrefix(mark, "not-run: "):
		return fmt.Errorf("%s:%d: the only mark is `not-run: REASON`", path, line)
	case slices.Contains([]string{"text", "json", "yaml", "go"}, language):
		p.Listings[language] = append(p.Listings[language], body)
	case language == "sql":
		p.Commands = append(p.Commands, Command{Where: fmt.Sprintf("%s:%d", path, line), Text: body, NotRun: marked})
	case language == "sh":
		script, err := syntax.NewParser().Parse(strings.NewReader(body), "")
		if err != nil {
			return fmt.Errorf("%s:%d: %w", path, line, err)
		}
		for _, stmt := range script.Stmts {
			p.Commands = append(p.Commands, Command{
				Where: fmt.Sprintf("%s:%d", path, line+int(stmt.Pos().Line())),
				Text:  body[stmt.Pos().Offset():stmt.End().Offset()], Shell: stmt, NotRun: marked,
			})
		}
	default:
		return fmt.Errorf("%s:%d: a block is sh, sql, text, json, yaml or go", path, line)
	}
	return nil
}

// Calls returns the words of each program that the command calls, as they are written.
func (c Command) Calls() (calls [][]string) {
	if c.Shell == nil {
		return nil
	}
	for node := range syntax.Preorder(c.Shell) {
		if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 {
			var words []string
			for _, word := range call.Args {
				var written strings.Builder
				_ = syntax.NewPrinter().Print(&written, word) // A Builder does not fail.
				words = append(words, written.String())
			}
			calls = append(calls, words)
		}
	}
	return calls
}
