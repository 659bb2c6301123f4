package legacy

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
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
	conn   net.Conn
	tables tableNames

	at             Position
	safe           Position // the last position from which reading can start again
	inRows         bool     // it is among a transaction's rows, which cannot be decoded without the table's event before them
	xa             bool     // the present transaction is an XA one
	beforeAdoption bool     // it reads what came before the adoption, which need not be fit to follow

	changed      map[idgen.AID]bool
	lockLastRow  string // a locking read of the last row changed
	read         binlogChanges
	otherColumns bool // a row did not have the layout's columns
	// ddlUnconfirmed is set from a schema change until the next changed row. The
	// change reaches the binlog before the catalog, so only then is it sure to show there.
	ddlUnconfirmed bool
}

// binlogChanges is what a part of the binlog tells.
type binlogChanges struct {
	aids          []idgen.AID
	schemaChanged bool   // it must be read again before the archives are carried
	needsSweep    bool   // other archives may have changed too
	problem       string // why, if that is more than a precaution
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
	encryption, err := s.encryption(ctx, config)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, t := range s.mapping.Tables() {
		names = append(names, t.Table)
	}
	b := &binlog{source: s, at: from, safe: from, tables: newTableNames(s.name, names)}

	host, portText, _ := net.SplitHostPort(config.Addr) // The URL has been checked.
	port, _ := strconv.ParseUint(portText, 10, 16)
	flavor := gomysql.MySQLFlavor
	if strings.Contains(variables["version"], "MariaDB") {
		flavor = gomysql.MariaDBFlavor
	}
	b.syncer = replication.NewBinlogSyncer(replication.BinlogSyncerConfig{
		ServerID: rand.Uint32() | 1<<31, // It need only differ from the replicas'.
		Flavor:   flavor, Host: host, Port: uint16(port), User: config.User, Password: config.Passwd, TLSConfig: encryption,
		HeartbeatPeriod: time.Second, ReadTimeout: config.ReadTimeout, DisableRetrySync: true, EventCacheCount: 256,
		Logger: slog.New(slog.DiscardHandler),
		// To close, the library dials again and kills its session by number. After a restart that number is somebody else's.
		Dialer: func(ctx context.Context, network, address string) (_ net.Conn, err error) {
			if b.conn != nil {
				return nil, net.ErrClosed
			}
			b.conn, err = (&net.Dialer{Timeout: config.Timeout}).DialContext(ctx, network, address)
			return b.conn, err
		},
		RowsEventDecodeFunc: func(e *replication.RowsEvent, data []byte) error {
			offset, err := e.DecodeHeader(data)
			// This runs beside the job, which may replace the source's layout.
			if err != nil || string(e.Table.Schema) != s.name || !slices.Contains(names, string(e.Table.Table)) {
				return err
			}
			return e.DecodeData(offset, data)
		},
	})
	if b.stream, err = b.syncer.StartSync(gomysql.Position{Name: from.File, Pos: from.Offset}); err != nil {
		b.close()
		return nil, b.explain(err)
	}
	return b, nil
}

// encryption returns the TLS settings that the driver's sessions end up with, or
// nil if they are in clear. The binlog's client cannot fall back by itself.
func (s *source) encryption(ctx context.Context, config *mysql.Config) (*tls.Config, error) {
	if config.TLS != nil {
		return config.TLS, nil
	}
	parsed, err := mysql.ParseDSN(config.FormatDSN()) // The driver turns the option into settings as it parses.
	if err != nil {
		return nil, err
	}
	if parsed.AllowFallbackToPlaintext {
		var cipher string
		if err := mapping.Query(ctx, s, sqldb.Into(new(string), &cipher), "SHOW SESSION STATUS LIKE 'Ssl_cipher'"); err != nil || cipher == "" {
			return nil, err
		}
	}
	return parsed.TLS, nil
}

// close ends the connection first, since the library would wait 100 ms for its reader.
func (b *binlog) close() {
	if b.conn != nil {
		_ = b.conn.Close()
	}
	b.syncer.Close()
}

func (s *source) tryBinlog(ctx context.Context, from Position) error {
	b, err := s.openBinlog(ctx, from)
	if err != nil {
		return err
	}
	defer b.close()
	_, err = b.stream.GetEvent(ctx)
	return err
}

// awaitCommits returns once readers see all that lies before end. A semi-synchronous
// server hides a logged transaction for as long as its replica is silent, and a sweep
// would miss it. A file ends only once its transactions show, so the last file is enough.
func (s *source) awaitCommits(ctx context.Context, end Position) error {
	variables, err := s.variables(ctx)
	if err != nil || variables["rpl_semi_sync_source_enabled"] != "ON" && variables["rpl_semi_sync_master_enabled"] != "ON" {
		return err
	}
	b, err := s.openBinlog(ctx, Position{Server: end.Server, File: end.File, Offset: uint32(len(replication.BinLogFileHeader))})
	if err != nil {
		return err
	}
	defer b.close()
	b.beforeAdoption = true
	for err == nil && b.at.before(end) {
		_, err = b.changes(ctx, end)
	}
	return err
}

func (b *binlog) explain(err error) error {
	if e, ok := errors.AsType[*gomysql.MyError](err); ok && e.Code == erBinlogGone {
		return refusal("BINLOG_PURGED", "the binlog has been purged, or cannot be read, from %s:%d (%s); keep it for longer, and %s", b.safe.File, b.safe.Offset, e.Message, resume)
	}
	return sqldb.ErrUnavailable.Because(fmt.Errorf("read the binlog: %w", err))
}

// changes reads toward end, and returns what has changed once it gets there, has a chunk,
// or meets a schema change. A read that begins afterwards sees the changed rows.
func (b *binlog) changes(ctx context.Context, end Position) (_ binlogChanges, err error) {
	b.changed, b.lockLastRow, b.read, b.otherColumns = map[idgen.AID]bool{}, "", binlogChanges{}, false
	for b.at.before(end) && len(b.changed) < chunkSize && !b.read.schemaChanged {
		event, err := b.stream.GetEvent(ctx)
		if err != nil {
			return binlogChanges{}, b.explain(err)
		}
		if err := b.note(event); err != nil && !b.beforeAdoption {
			return binlogChanges{}, err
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
	// A transaction reaches the binlog before readers see it. Its locks last until they
	// do, and commits are in the binlog's order, so waiting for the last row covers all.
	if b.lockLastRow != "" {
		err = mapping.Query(ctx, b.source, sqldb.Into(new(int)), b.lockLastRow)
		if overtakenByDDL(err) {
			err, b.read.schemaChanged = nil, true // The change has waited for that row's locks.
		}
	}
	if b.read.schemaChanged {
		b.ddlUnconfirmed = true
	} else if b.lockLastRow != "" && b.ddlUnconfirmed {
		b.ddlUnconfirmed, b.read.schemaChanged = false, true
	}
	b.read.schemaChanged = b.read.schemaChanged || b.otherColumns
	b.read.aids = slices.Sorted(maps.Keys(b.changed))
	return b.read, err
}
