package legacy

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/migrations/legacy/mapping"
)

// The MySQL errors that are told apart here.
const (
	erNoSuchColumn = 1054
	erSyntax       = 1064
	erTableDenied  = 1142
	erNoSuchTable  = 1146
	erLockTimeout  = 1205
	erTableRebuilt = 1412
	erBinlogGone   = 1236
)

// Connect returns a pool for a legacy database, whose sessions speak UTC, refuse
// to cut a value short, and never keep the old application waiting for long.
func Connect(u sqldb.URL) (*sql.DB, error) {
	if u.Engine() != sqldb.MySQL {
		return nil, fault.BadField("from", "must be a mysql:// URL")
	}
	config, err := u.MySQLConfig()
	if err != nil {
		return nil, err
	}
	config.InterpolateParams, config.ClientFoundRows, config.RejectReadOnly = true, true, false
	config.Params = map[string]string{
		"time_zone": "'+00:00'", "sql_mode": "'STRICT_ALL_TABLES'",
		"wait_timeout": "10", "innodb_lock_wait_timeout": "2", "lock_wait_timeout": "2",
	}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	db := sql.OpenDB(connector)
	db.SetConnMaxIdleTime(5 * time.Second)
	return db, nil
}

// source is an open legacy database.
type source struct {
	*sql.DB
	*mapping.Layout
	url     sqldb.URL
	name    string // as the binlog spells it, which may be in another letter case than the URL
	mapping mapping.Mapping
}

// binder is mapping.Bind or mapping.BindAccess.
type binder func(context.Context, mapping.Session, mapping.Mapping) (*mapping.Layout, error)

func openSource(ctx context.Context, u sqldb.URL, mappingText string, bind binder) (*source, error) {
	db, err := Connect(u)
	if err != nil {
		return nil, err
	}
	s := &source{DB: db, url: u}
	if mappingText == "" {
		s.mapping, err = mapping.Draft(ctx, db, "", "")
	} else {
		s.mapping, err = mapping.Parse(mappingText)
	}
	if err == nil {
		err = s.bind(ctx, bind)
	}
	if err == nil {
		err = mapping.Query(ctx, db, sqldb.Into(&s.name), "SELECT IF(@@lower_case_table_names = 1, LOWER(DATABASE()), DATABASE())")
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return s, nil
}

func (a *Adopter) openSource(ctx context.Context, state State, bind binder) (*source, error) {
	u, err := a.control.Resolve(state.Source)
	if err != nil {
		return nil, err
	}
	return openSource(ctx, u, state.Mapping, bind)
}

// bind reads the schema afresh. If that fails, the layout stays as it was.
func (s *source) bind(ctx context.Context, bind binder) error {
	layout, err := bind(ctx, s, s.mapping)
	if err == nil {
		s.Layout = layout
	}
	return err
}

// transact runs body in a transaction whose reads are all as of the first.
func (s *source) transact(ctx context.Context, body func(mapping.Session) error) error {
	tx, err := s.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
	if err != nil {
		return sqldb.Classify(err)
	}
	if err := body(tx); err != nil {
		_ = tx.Rollback() // If it fails, the session has ended, and the transaction with it.
		return err
	}
	return sqldb.Classify(tx.Commit())
}

func (s *source) variables(ctx context.Context) (map[string]string, error) {
	values := map[string]string{}
	return values, mapping.Query(ctx, s, func(rows *sql.Rows) error {
		var name, value string
		err := rows.Scan(&name, &value)
		values[name] = value
		return err
	}, "SHOW GLOBAL VARIABLES WHERE variable_name LIKE 'binlog%' OR variable_name LIKE 'rpl_semi_sync%' OR variable_name IN ('log_bin', 'server_id', 'server_uuid', 'version')")
}

func serverOf(variables map[string]string) string {
	return variables["server_id"] + "/" + variables["server_uuid"]
}

// check names all that following the database lacks, and returns the end of its binlog.
func (s *source) check(ctx context.Context) (end Position, err error) {
	variables, err := s.variables(ctx)
	if err != nil {
		return end, err
	}
	var lacks []string
	for _, need := range [][2]string{{"log_bin", "ON"}, {"binlog_format", "ROW"}, {"binlog_row_image", "FULL"}, {"binlog_order_commits", "ON"}} {
		if value, known := variables[need[0]]; known && value != need[1] {
			lacks = append(lacks, fmt.Sprintf("%s = %s, where it has %s", need[0], need[1], value))
		}
	}
	if variables["log_bin"] == "ON" {
		if end, err = s.binlogEnd(ctx); errors.Is(err, sqldb.ErrUnavailable) {
			return end, err
		} else if err != nil {
			lacks = append(lacks, fmt.Sprintf("the REPLICATION CLIENT privilege, and a binlog that covers this database (%v)", err))
		}
		end.Server = serverOf(variables)
		if err := s.tryBinlog(ctx, end); err != nil {
			lacks = append(lacks, fmt.Sprintf("the REPLICATION SLAVE privilege (%v)", err))
		}
	}
	cascades, err := s.Cascades(ctx, s)
	if err != nil {
		return end, err
	} else if len(cascades) > 0 {
		lacks = append(lacks, fmt.Sprintf("RESTRICT on the foreign keys %v, since what they cascade is neither logged nor stopped at the cut-over", cascades))
	}
	if len(lacks) > 0 {
		return end, refusal("SOURCE_UNFIT", "following %s needs %s", s.url, strings.Join(lacks, "; and "))
	}
	return end, nil
}

func (s *source) binlogEnd(ctx context.Context) (end Position, err error) {
	var only, ignored string
	row := func(rows *sql.Rows) error {
		columns, err := rows.Columns()
		return errors.Join(err, rows.Scan([]any{&end.File, &end.Offset, &only, &ignored, new(sql.RawBytes)}[:len(columns)]...))
	}
	if err = mapping.Query(ctx, s, row, "SHOW BINARY LOG STATUS"); hasNumber(err, erSyntax) { // before MySQL 8.2
		err = mapping.Query(ctx, s, row, "SHOW MASTER STATUS")
	}
	lists := func(list string) bool { return strings.Contains(","+list+",", ","+s.name+",") }
	if err == nil && (end.File == "" || lists(ignored) || only != "" && !lists(only)) {
		err = refusal("SOURCE_UNFIT", "the server keeps no binlog of %s; see log_bin, binlog-do-db and binlog-ignore-db", s.url.Name())
	}
	return end, err
}

func hasNumber(err error, number uint16) bool {
	e, ok := errors.AsType[*mysql.MySQLError](err)
	return ok && e.Number == number
}

// overtakenByDDL reports whether a statement failed because the schema has changed since it was read.
func overtakenByDDL(err error) bool {
	return hasNumber(err, erNoSuchColumn) || hasNumber(err, erNoSuchTable) || hasNumber(err, erTableRebuilt)
}

// refusesValues reports whether legacy has refused a row for what it holds.
func refusesValues(err error) bool {
	const erNoDefault, erBadValue, erCheck, erCheckMariaDB = 1364, 1366, 3819, 4025
	e, ok := errors.AsType[*mysql.MySQLError](err)
	if !ok {
		return false
	}
	switch class := string(e.SQLState[:2]); class {
	case "01", "22", "23", "45": // truncation, data, constraints, a trigger's signal
		return true
	}
	return e.Number == erNoDefault || e.Number == erBadValue || e.Number == erCheck || e.Number == erCheckMariaDB
}

// position returns the end of the binlog, with the server whose it is.
func (s *source) position(ctx context.Context) (Position, error) {
	variables, err := s.variables(ctx)
	if err != nil {
		return Position{}, err
	}
	end, err := s.binlogEnd(ctx)
	end.Server = serverOf(variables)
	return end, err
}
