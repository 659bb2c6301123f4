package main

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
	"time"

	"golang.org/x/time/rate"

	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/migrations/legacy"
	"github.com/gaojian/gaojian/migrations/legacy/mapping"
	"github.com/gaojian/gaojian/migrations/legacy/sample"
)

// legacyDatabase is the flag of the commands that go to a legacy database themselves, and need no server.
type legacyDatabase struct {
	From sqldb.URL `required:"" placeholder:"URL" help:"mysql://user:password@host:3306/database."`
}

// ProvideDB is called by Kong, for a Run method that takes a database.
func (c legacyDatabase) ProvideDB(e *env) (*sql.DB, error) {
	db, err := legacy.Connect(c.From)
	if err == nil {
		e.opened = append(e.opened, db)
	}
	return db, err
}

type legacyDraftCmd struct {
	legacyDatabase
	ArchiveTable string `placeholder:"NAME" help:"The table of archives, if it has an unusual name."`
	VideoTable   string `placeholder:"NAME" help:"The table of their parts, likewise."`
}

func (c *legacyDraftCmd) Run(e *env, db *sql.DB) error {
	m, err := mapping.Draft(e, db, c.ArchiveTable, c.VideoTable)
	if err != nil {
		return err
	}
	unread, err := mapping.FindUnread(e, db, m)
	if err != nil {
		return err
	}
	e.printf("# A draft: check every line, and list each unknown code under its meaning.\n%s", m)
	if len(unread) > 0 {
		e.printf("# `gaojian legacy start` refuses this file until each name below is mapped or ignored.\n" +
			"# Remove its # only if it hides no archive: what it hides would become public.\n")
		if len(m.Ignore) == 0 { // Otherwise the mapping has ended with that list.
			e.printf("ignore:\n")
		}
	}
	for _, u := range unread {
		e.printf("  # - %q  # %s\n", u.Name, printable(u.Note))
	}
	return nil
}

type legacyAuditCmd struct {
	legacyDatabase
	output
	Columns []string `name:"column" placeholder:"[TABLE.]NAME" help:"Another column that holds aids or cids. May repeat."`
}

func (c *legacyAuditCmd) Run(e *env, db *sql.DB) error {
	narrow, err := mapping.Audit(e, db, c.Columns)
	if err != nil {
		return err
	}
	types := map[string]string{}
	for _, column := range narrow {
		types[column.String()] = column.Definition
	}
	return c.reportHealth(e, types, len(narrow) == 0, func(p *printer) {
		if len(narrow) == 0 {
			p.line("No id column is too narrow for 51-bit ids.")
			return
		}
		p.row("COLUMN", "TYPE", "HOLDS UP TO")
		for _, column := range narrow {
			p.row(column, column.Definition, column.Max())
		}
	})
}

type legacySampleCmd struct {
	Create legacySampleCreateCmd `cmd:"" help:"Make the database and its tables, and print their mapping file."`
	Write  legacySampleWriteCmd  `cmd:"" help:"Write as the old application would, until interrupted."`
}

type legacySampleCreateCmd struct {
	legacyDatabase
	Archives int `default:"10000" help:"How many archives to make."`
}

func (c *legacySampleCreateCmd) Run(e *env, db *sql.DB) error {
	created, err := sqldb.Open(e, c.From, sqldb.Options{Create: true})
	if err != nil {
		return err
	}
	defer created.Close()
	if err = sample.Create(e, db, c.Archives, sample.Row); err == nil {
		e.printf("%s", sample.Mapping)
	}
	return err
}

type legacySampleWriteCmd struct {
	legacyDatabase
	Rate uint16 `default:"20" help:"Transactions a second."`
}

func (c *legacySampleWriteCmd) Run(e *env, db *sql.DB) error {
	if err := sample.Recognize(e, db); err != nil {
		return err
	}
	pace, random := rate.NewLimiter(rate.Limit(c.Rate), 1), rand.New(rand.NewPCG(rand.Uint64(), 0))
	for last := ""; pace.Wait(e) == nil; {
		outcome := "writing"
		if err := sample.Write(e, db, random); err != nil {
			outcome = fmt.Sprint("refused: ", err)
		}
		if outcome != last && e.Err() == nil {
			e.printf("%s %s\n", time.Now().Format("15:04:05.000"), printable(outcome))
		}
		last = outcome
	}
	return nil
}
