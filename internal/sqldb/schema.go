package sqldb

import (
	"context"
	"embed"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
)

// Part names a set of tables that is versioned as one.
type Part string

// Schema is the tables of one part, as the steps that make them.
//
// A released step never changes, and programs that lack it keep working after it, unless it is
// breaking. MySQL's DDL is not transactional, so each statement there must be safe to run twice.
// Keys are binary and times are microseconds since the Unix epoch, so that no collation or time zone has a say.
type Schema struct {
	Part Part
	// Sharded means that every table has a shard column, by which Vitess can route it.
	Sharded bool
	Steps   func(Engine) Steps
}

// Steps takes a part from nothing to its latest version. Version n has had the first n.
type Steps []Step

// Step takes a part to its next version.
type Step struct {
	Statements []string
	// Backfill, in a step without statements, rewrites one shard's rows. It must be safe to run twice.
	Backfill func(ctx context.Context, db *DB, shard int) error
	// Breaking means that programs which lack the step cannot work after it.
	Breaking bool
}

// VersionsDDL makes the table that records each part's version, on any engine.
const VersionsDDL = `CREATE TABLE IF NOT EXISTS schema_versions (
  shard   SMALLINT    NOT NULL,
  part    VARCHAR(32) NOT NULL,
  version INT         NOT NULL,
  oldest  INT         NOT NULL DEFAULT 0,
  PRIMARY KEY (shard, part)
)`

var (
	sqlComment = regexp.MustCompile(`(?m)\s*--.*$`)
	// A statement ends with a semicolon at the end of a line that is not indented.
	sqlStatement = regexp.MustCompile(`(?ms)^((?:\S[^\n]*)|(?:\S.*?\n\S[^\n]*));$`)
	createTable  = regexp.MustCompile(`^CREATE TABLE IF NOT EXISTS (\w+)`)
)

// StepsIn reads steps from the files DIR/ENGINE/NNNN_name.sql. A name that ends in _breaking makes its step breaking.
func StepsIn(files embed.FS, dir string) func(Engine) Steps {
	return func(engine Engine) Steps {
		// Reading embedded files by a well-formed pattern cannot fail.
		names, _ := fs.Glob(files, path.Join(dir, string(engine), "*.sql"))
		steps := make(Steps, len(names))
		for i, name := range names {
			text, _ := files.ReadFile(name)
			steps[i].Breaking = strings.HasSuffix(name, "_breaking.sql")
			for _, match := range sqlStatement.FindAllStringSubmatch(sqlComment.ReplaceAllString(string(text), ""), -1) {
				steps[i].Statements = append(steps[i].Statements, match[1])
			}
		}
		return steps
	}
}

// Statements returns those of the steps, in order.
func (s Steps) Statements() (statements []string) {
	for _, step := range s {
		statements = append(statements, step.Statements...)
	}
	return statements
}

// Oldest returns the lowest version that a program must know, to use a part that has had the steps.
func (s Steps) Oldest() (version int) {
	for i, step := range s {
		if step.Breaking {
			version = i + 1
		}
	}
	return version
}

// Tables returns the names of the tables that the steps make, and of the one that records them.
func (s Steps) Tables() []string {
	names := []string{versionsTable.Name}
	for _, ddl := range s.Statements() {
		if match := createTable.FindStringSubmatch(ddl); match != nil {
			names = append(names, match[1])
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
