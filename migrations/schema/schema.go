// Package schema holds the DDL of every database, as numbered steps.
//
// PART/ENGINE/NNNN_name.sql takes a part from version NNNN-1 to NNNN. A released
// step never changes, and programs that lack it keep working after it, unless its
// name ends in _breaking. MySQL's DDL is not transactional, so a statement there
// makes one change and is safe to run twice. Keys are binary and times are
// microseconds since the Unix epoch, so that no collation or time zone has a say.
package schema

import (
	"embed"
	"io/fs"
	"path"
	"regexp"
	"strings"
)

//go:embed */*/*.sql
var files embed.FS

// Part is a set of tables that is versioned as one.
type Part string

// The parts of the system of record. Read models name their own directories.
const (
	Control Part = "control"
	Shard   Part = "shard"
)

// Versions makes the table that records each part's version, on any engine.
const Versions = `CREATE TABLE IF NOT EXISTS schema_versions (
  shard   SMALLINT    NOT NULL,
  part    VARCHAR(32) NOT NULL,
  version INT         NOT NULL,
  oldest  INT         NOT NULL DEFAULT 0,
  PRIMARY KEY (shard, part)
)`

// Step takes a part to Version from the version before.
type Step struct {
	Version    int
	Statements []string
	// Breaking means that programs which lack the step cannot work after it.
	Breaking bool
}

// Statements returns those of the steps, in order.
func Statements(steps []Step) (statements []string) {
	for _, step := range steps {
		statements = append(statements, step.Statements...)
	}
	return statements
}

// Oldest returns the lowest version that a program must know, to use a part that has the steps.
func Oldest(steps []Step) (version int) {
	for _, step := range steps {
		if step.Breaking {
			version = step.Version
		}
	}
	return version
}

var (
	comment = regexp.MustCompile(`(?m)\s*--.*$`)
	// A statement ends with a semicolon at the end of a line that is not indented.
	statement = regexp.MustCompile(`(?ms)^((?:\S[^\n]*)|(?:\S.*?\n\S[^\n]*));$`)
)

// Steps returns the part's steps for the engine "mysql" or "sqlite", oldest first.
func (p Part) Steps(engine string) []Step {
	// Reading embedded files by a well-formed pattern cannot fail.
	names, _ := fs.Glob(files, path.Join(string(p), engine, "*.sql"))
	steps := make([]Step, len(names))
	for i, name := range names {
		text, _ := files.ReadFile(name)
		steps[i].Version, steps[i].Breaking = i+1, strings.HasSuffix(name, "_breaking.sql")
		for _, match := range statement.FindAllStringSubmatch(comment.ReplaceAllString(string(text), ""), -1) {
			steps[i].Statements = append(steps[i].Statements, match[1])
		}
	}
	return steps
}
