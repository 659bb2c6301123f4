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
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

// engine returns the value of a variable that names a server, such as testenv.SearchVar.
func engine(variable string) (string, error) {
	if value := os.Getenv(variable); value != "" {
		return value, nil
	}
	return "", fmt.Errorf("%s is not set; start the engines as docs/development.md says", variable)
}

// database is a MySQL database's URL, with its password.
type database string

// newDatabase makes an empty database on the first test server.
func (r *run) newDatabase(ctx context.Context) (database, error) {
	return r.newDatabaseOn(ctx, testenv.MySQLVar)
}

// newDatabaseOn makes an empty database. It and its siblings are dropped when the run ends.
func (r *run) newDatabaseOn(ctx context.Context, variable string) (database, error) {
	address, err := engine(variable)
	if err != nil {
		return "", err
	}
	server, err := url.Parse(address)
	if err != nil {
		return "", fmt.Errorf("%s is not a URL", variable)
	}
	named := func(name string) database {
		server.Path = "/" + name
		return database(server.String())
	}
	catalog, err := named("information_schema").open(2)
	if err != nil {
		return "", fmt.Errorf("%s: %w", variable, err)
	}
	name := "bench" + strings.ToLower(rand.Text()[:12])
	if _, err := catalog.ExecContext(ctx, "CREATE DATABASE "+name+" CHARACTER SET utf8mb4"); err != nil {
		return "", errors.Join(fmt.Errorf("%s: %w", variable, err), catalog.Close())
	}
	r.cleanup(func(ctx context.Context) error { return errors.Join(dropAll(ctx, catalog, name), catalog.Close()) })
	if variable == testenv.MySQLVar {
		r.mysqlPID = localPID(ctx, catalog)
	}
	return named(name), nil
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
func (r *run) measureMySQL(work func() (sample, error)) (sample, error) {
	before, _ := usage(r.mysqlPID)
	measured, err := work()
	if after, _ := usage(r.mysqlPID); measured.ops > 0 {
		measured.mysqlCPU = (after - before) / time.Duration(measured.ops)
	}
	return measured, err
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
func (d database) open(connections int) (*sql.DB, error) {
	u, err := sqldb.ParseURL(string(d))
	if err != nil {
		return nil, err
	}
	config, err := u.MySQLConfig()
	if err != nil {
		return nil, err
	}
	config.InterpolateParams, config.ReadTimeout, config.WriteTimeout = true, 0, 0
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	db := sql.OpenDB(connector)
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	return db, nil
}
