package legacy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/go-sql-driver/mysql"

	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/migrations/legacy/mapping"
)

// Position is a point in one server's binlog.
type Position struct {
	Server string `json:"server"`
	File   string `json:"file"`
	Offset uint32 `json:"offset"`
}

func (p Position) before(q Position) bool {
	return cmp.Or(cmp.Compare(len(p.File), len(q.File)), cmp.Compare(p.File, q.File), cmp.Compare(p.Offset, q.Offset)) < 0
}

const resume = "`gaojian legacy start` resumes with a new sweep"

// binlog learns which archives have changed. What they now hold is read from the tables.
type binlog struct {
	source *source
	syncer *replication.BinlogSyncer
	stream *replication.BinlogStreamer
	names  *regexp.Regexp // of the mapped tables

	at     Position
	safe   Position // the last from which reading can start again
	inRows bool
	xa     bool

	changed map[idgen.AID]bool
	probe   string // a locking read of the last row changed
}

func (s *source) openBinlog(ctx context.Context, from Position) (*binlog, error) {
	variables, err := s.variables(ctx)
	if err != nil {
		return nil, err
	} else if serverOf(variables) != from.Server {
		return nil, refusal("OTHER_SERVER", "another server now answers at %s, and its binlog is not the one that was followed; %s", s.url, resume)
	}
	config, err := s.url.MySQLConfig()
	if err != nil {
		return nil, err
	}
	if config.TLS == nil && config.TLSConfig != "preferred" { // The driver turns the option into settings as it parses.
		parsed, err := mysql.ParseDSN(config.FormatDSN())
		if err != nil {
			return nil, err
		}
		config.TLS = parsed.TLS
	}
	var names []string
	for _, t := range s.Tables() {
		names = append(names, regexp.QuoteMeta(t.Name))
	}
	b := &binlog{source: s, at: from, safe: from, names: regexp.MustCompile(`(?i)(^|[^\w$])(` + strings.Join(names, "|") + `)($|[^\w$])`)}

	host, portText, _ := net.SplitHostPort(config.Addr) // The URL has been checked.
	port, _ := strconv.ParseUint(portText, 10, 16)
	flavor := gomysql.MySQLFlavor
	if strings.Contains(variables["version"], "MariaDB") {
		flavor = gomysql.MariaDBFlavor
	}
	var dialled atomic.Bool
	b.syncer = replication.NewBinlogSyncer(replication.BinlogSyncerConfig{
		ServerID: rand.Uint32() | 1<<31, // It need only differ from the replicas'.
		Flavor:   flavor, Host: host, Port: uint16(port), User: config.User, Password: config.Passwd, TLSConfig: config.TLS,
		HeartbeatPeriod: time.Second, ReadTimeout: config.ReadTimeout, DisableRetrySync: true, EventCacheCount: 256,
		Logger: slog.New(slog.DiscardHandler),
		// To close, the library dials again and kills its session by number. After a restart that number is somebody else's.
		Dialer: func(ctx context.Context, network, address string) (net.Conn, error) {
			if dialled.Swap(true) {
				return nil, net.ErrClosed
			}
			return (&net.Dialer{Timeout: config.Timeout}).DialContext(ctx, network, address)
		},
		RowsEventDecodeFunc: func(e *replication.RowsEvent, data []byte) error {
			offset, err := e.DecodeHeader(data)
			if err != nil || b.tableOf(e) == nil {
				return err
			}
			return e.DecodeData(offset, data)
		},
	})
	if b.stream, err = b.syncer.StartSync(gomysql.Position{Name: from.File, Pos: from.Offset}); err != nil {
		b.syncer.Close()
		return nil, b.explain(err)
	}
	return b, nil
}

func (s *source) tryBinlog(ctx context.Context, from Position) error {
	b, err := s.openBinlog(ctx, from)
	if err != nil {
		return err
	}
	defer b.syncer.Close()
	_, err = b.stream.GetEvent(ctx)
	return err
}

func (b *binlog) explain(err error) error {
	if e, ok := errors.AsType[*gomysql.MyError](err); ok && e.Code == erBinlogGone {
		return refusal("BINLOG_PURGED", "the binlog has been purged, or cannot be read, from %s:%d (%s); keep it for longer, and %s", b.safe.File, b.safe.Offset, e.Message, resume)
	}
	return sqldb.ErrUnavailable.Because(fmt.Errorf("read the binlog: %w", err))
}

// changes reads toward end, and returns the archives that have changed once it
// gets there or has a batch. A read that begins afterwards sees those changes.
func (b *binlog) changes(ctx context.Context, end Position) (aids []idgen.AID, err error) {
	b.changed, b.probe = map[idgen.AID]bool{}, ""
	for b.at.before(end) && len(b.changed) < batchSize {
		event, err := b.stream.GetEvent(ctx)
		if err != nil {
			return nil, b.explain(err)
		}
		if err := b.note(event); err != nil {
			return nil, err
		}
		if rotate, ok := event.Event.(*replication.RotateEvent); ok {
			b.at.File, b.at.Offset = string(rotate.NextLogName), uint32(rotate.Position) // Offsets have 32 bits.
		} else if kind := event.Header.EventType; kind != replication.HEARTBEAT_EVENT && kind != replication.HEARTBEAT_LOG_EVENT_V2 {
			b.at.Offset = max(b.at.Offset, event.Header.LogPos)
		}
		if !b.inRows {
			b.safe = b.at
		}
	}
	for aid := range b.changed {
		aids = append(aids, aid)
	}
	slices.Sort(aids)
	// A transaction reaches the binlog before readers see it. Its locks last until they
	// do, and commits are in the binlog's order, so waiting for the last row covers all.
	if b.probe != "" {
		err = mapping.Query(ctx, b.source, sqldb.Into(new(int)), b.probe)
	}
	return aids, err
}

func (b *binlog) note(event *replication.BinlogEvent) error {
	switch e := event.Event.(type) {
	case *replication.TransactionPayloadEvent:
		for _, inner := range e.Events {
			if err := b.note(inner); err != nil {
				return err
			}
		}
	case *replication.TableMapEvent:
		b.inRows = true
	case *replication.XIDEvent:
		b.inRows = false
	case *replication.QueryEvent:
		b.inRows, b.xa = false, strings.HasPrefix(string(e.Query), "XA START")
		return b.noteStatement(string(e.Schema), string(e.Query))
	case *replication.RowsEvent:
		if table := b.tableOf(e); table != nil {
			return b.noteRows(table, e)
		}
	}
	return nil
}

var harmless = regexp.MustCompile(`(?is)^\s*(/\*.*?\*/\s*)*(ANALYZE|OPTIMIZE|FLUSH|GRANT|REVOKE|SAVEPOINT|ROLLBACK|DROP (TRIGGER|VIEW)|CREATE (TABLE|VIEW|DEFINER|ALGORITHM|TRIGGER|USER))\b`)

func (b *binlog) noteStatement(database, statement string) error {
	ours := b.source.url.Name()
	qualified := strings.Contains(strings.ReplaceAll(statement, "`", ""), ours+".")
	if database != ours && !qualified || harmless.MatchString(statement) || !b.names.MatchString(statement) {
		return nil
	}
	// The rest of a statement can hold what users wrote.
	start, _, _ := strings.Cut(strings.ReplaceAll(statement, `"`, "'"), "'")
	return refusal("SCHEMA_CHANGED", "a mapped table had its schema changed, or was changed by a statement that is not logged as rows (%.100s); check the mapping, and %s", start, resume)
}

func (b *binlog) tableOf(e *replication.RowsEvent) *mapping.Bound {
	for _, t := range b.source.Tables() {
		if string(e.Table.Table) == t.Name && string(e.Table.Schema) == b.source.url.Name() {
			return t
		}
	}
	return nil
}

func (b *binlog) noteRows(t *mapping.Bound, e *replication.RowsEvent) error {
	if b.xa {
		return refusal("XA_TRANSACTION", "an XA transaction changed %s, and those cannot be followed; once they have stopped, %s", t.Name, resume)
	}
	for i, row := range e.Rows {
		if len(row) != len(t.Columns) {
			return refusal("SCHEMA_CHANGED", "the schema of %s has changed; check the mapping, and %s", t.Name, resume)
		} else if i < len(e.SkippedColumns) && slices.Contains(e.SkippedColumns[i], t.AID.Index) {
			return refusal("SOURCE_UNFIT", "a session changed %s without binlog_row_image = FULL; once that is mended, %s", t.Name, resume)
		}
		if row[t.AID.Index] != nil {
			b.changed[idgen.AID(integer(t.AID, row))] = true
			b.probe = fmt.Sprintf("SELECT 1 FROM %s WHERE %s = %d LOCK IN SHARE MODE", mapping.Quote(t.Name), mapping.Quote(t.Key.Name), integer(t.Key, row))
		}
	}
	return nil
}

// integer reads a column of a row image, which need not say whether it has a sign.
func integer(c mapping.Column, row []any) int64 {
	switch value := reflect.ValueOf(row[c.Index]); {
	case value.CanUint():
		return int64(value.Uint()) // An id past 63 bits is no aid, whatever it becomes.
	case !value.CanInt():
		return 0
	case c.Unsigned() && c.Bits() < 64:
		return value.Int() & c.Max()
	default:
		return value.Int()
	}
}
