package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

// engine returns the value of a variable that names a server, such as testenv.SearchVar.
func engine(variable string) string {
	value := os.Getenv(variable)
	if value == "" {
		ok(fmt.Errorf("%s is not set; start the engines as docs/development.md says", variable))
	}
	return value
}

// parseEngine keeps the address, which may have a password, out of its error.
func parseEngine(variable, address string) *url.URL {
	u, err := url.Parse(address)
	if err != nil {
		ok(fmt.Errorf("%s is not a URL", variable))
	}
	return u
}

// database is a MySQL database's URL, with its password.
type database string

func (d database) url() sqldb.URL { return must(sqldb.ParseURL(string(d))) }

// newDatabase makes an empty database on the first test server.
func (r *run) newDatabase(ctx context.Context) database {
	return r.newDatabaseOn(ctx, testenv.MySQLVar)
}

// newDatabaseOn makes an empty database. It and its siblings are dropped when the run ends.
func (r *run) newDatabaseOn(ctx context.Context, variable string) database {
	server := parseEngine(variable, engine(variable))
	named := func(name string) database {
		server.Path = "/" + name
		return database(server.String())
	}
	catalog := named("information_schema").open(2)
	r.closeAtEnd(catalog)
	name := "bench" + strings.ToLower(rand.Text()[:12])
	if _, err := catalog.ExecContext(ctx, "CREATE DATABASE "+name+" CHARACTER SET utf8mb4"); err != nil {
		ok(fmt.Errorf("%s: %w", variable, err))
	}
	r.cleanup(func(ctx context.Context) error { return dropAll(ctx, catalog, name) })
	if variable == testenv.MySQLVar {
		r.mysqlPID = localPID(ctx, catalog)
	}
	return named(name)
}

// localPID returns the server's process id, or zero if that cannot be read here.
func localPID(ctx context.Context, db *sql.DB) int {
	var file string
	_ = db.QueryRowContext(ctx, "SELECT @@pid_file").Scan(&file)
	text, _ := os.ReadFile(file)
	pid, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return pid
}

// measureMySQL adds to work's sample the CPU time that MySQL took meanwhile.
func (r *run) measureMySQL(work func() sample) sample {
	before, _ := usage(r.mysqlPID)
	measured := work()
	after, _ := usage(r.mysqlPID)
	measured.mysqlCPU = measured.perOp(after - before)
	return measured
}

func dropAll(ctx context.Context, catalog *sql.DB, prefix string) error {
	for {
		var name string
		err := catalog.QueryRowContext(ctx, "SELECT schema_name FROM schemata WHERE schema_name LIKE ? LIMIT 1", prefix+"%").Scan(&name)
		if errors.Is(err, sql.ErrNoRows) {
			return nil
		} else if err != nil {
			return err
		}
		if _, err := catalog.ExecContext(ctx, "DROP DATABASE `"+name+"`"); err != nil {
			return err
		}
	}
}

// open returns a pool that keeps its connections, and spends no round trip on preparing a statement.
func (d database) open(connections int) *sql.DB {
	config := must(d.url().MySQLConfig())
	config.InterpolateParams, config.ReadTimeout, config.WriteTimeout = true, 0, 0
	db := sql.OpenDB(must(mysql.NewConnector(config)))
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	return db
}
