package sqldb

import (
	"context"
	"fmt"
	"reflect"

	"github.com/gaojian/gaojian/internal/fault"
)

const (
	// Any server is taken to accept a script of this size, so small transactions never ask for its limit.
	smallScript = 256 << 10
	// No script is larger than this, which is half of what Vitess passes between its own servers.
	largeScript = 8 << 20
	// packetMargin is left free for the protocol's own bytes, and for what Vitess adds to a statement.
	packetMargin = 4 << 10
	// valueOverhead covers a number's digits, or a string's quotes and prefix, and a separator.
	valueOverhead = 24
)

// ErrTooLarge refuses a row that cannot be sent even by itself.
var ErrTooLarge = fault.New(fault.TooLarge, "ROW_TOO_LARGE",
	"a row is larger than the database's max_allowed_packet; its operator must raise that setting, and 4 MiB holds any archive")

// scriptLimit returns the size up to which a script may grow.
func (s *mysqlSession) scriptLimit() int {
	if s.packet == 0 {
		return smallScript
	}
	return min(s.packet-packetMargin, largeScript)
}

// makeRoom sends the script if size more bytes would not fit, and reports whether they fit then.
func (s *mysqlSession) makeRoom(ctx context.Context, size int) (fits bool, err error) {
	if s.packet == 0 && s.script.size+size > smallScript {
		if err := s.askPacketLimit(ctx); err != nil {
			return false, err
		}
	}
	if s.script.size+size > s.scriptLimit() {
		err = s.flush(ctx)
	}
	return size <= s.scriptLimit(), err
}

// askPacketLimit asks anew in each large transaction, since a connection keeps the
// limit that its server had when it was made, and an operator may change that.
func (s *mysqlSession) askPacketLimit(ctx context.Context) error {
	const query = "SELECT @@max_allowed_packet"
	if s.db.vitess { // vtgate may pass it to any tablet, which the transaction must not touch.
		return s.db.readers.QueryRowContext(ctx, query).Scan(&s.packet)
	}
	return s.conn.QueryRowContext(ctx, query).Scan(&s.packet)
}

// sendAlone runs a statement that is too large for a script, which must be empty.
// On MySQL it is prepared, so that its values travel as they are and escaping adds nothing.
// That would not help on Vitess, which escapes them again on their way to MySQL.
func (s *mysqlSession) sendAlone(ctx context.Context, text string, args []any) error {
	measure := rawLength
	if s.db.vitess {
		measure = escapedLength
	}
	if size := sizeOf(text, args, measure); size > s.packet-packetMargin {
		return ErrTooLarge.Because(fmt.Errorf("it takes %d bytes, and max_allowed_packet is %d", size, s.packet))
	}
	if s.db.vitess {
		s.script.add(text, args)
		return s.flush(ctx)
	}
	text, args = expandLists(text, args, mysqlList)
	stmt, err := s.conn.PrepareContext(ctx, text)
	if err != nil {
		return err
	}
	defer stmt.Close()
	return s.note(stmt.ExecContext(ctx, args...))
}

// sizeBound returns the most that a statement can take in a script, where escaping may double each value.
func sizeBound(text string, args []any) int {
	return sizeOf(text, args, func(value reflect.Value) int { return 2 * value.Len() })
}

// sizeOf returns the size of a statement whose strings and blobs take what measure says.
func sizeOf(text string, args []any, measure func(reflect.Value) int) int {
	size := len(text) + 1
	for _, arg := range args {
		size += valueOverhead
		if list, ok := arg.(Values); ok {
			size += valueOverhead * (len(list.numbers) + len(list.blobs))
			for _, blob := range list.blobs {
				size += measure(reflect.ValueOf(blob))
			}
		} else if value := reflect.ValueOf(arg); value.Kind() == reflect.String || value.Kind() == reflect.Slice {
			size += measure(value) // Callers pass named types too.
		}
	}
	return size
}

func rawLength(value reflect.Value) int { return value.Len() }

// escapedLength returns the length of a string or a blob once Vitess has escaped it.
func escapedLength(value reflect.Value) int {
	length := value.Len()
	for _, b := range value.Convert(reflect.TypeFor[[]byte]()).Bytes() {
		switch b {
		case 0, '\'', '\b', '\n', '\r', '\t', 0x1a, '\\':
			length++
		}
	}
	return length
}
