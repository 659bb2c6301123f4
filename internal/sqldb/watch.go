package sqldb

import "context"

// Watch shows see each statement that db runs from now on, except rows for a
// Table, so that a test can ask for their plans. Call it while db is not in use.
func (db *DB) Watch(see func(sql string, args []any)) {
	db.dialect = watchedDialect{db.dialect, see}
}

type watcher func(sql string, args []any)

func (see watcher) all(statements []statement, queries []Query) {
	for _, s := range statements {
		if s.table == nil {
			see(s.sql, s.args)
		}
	}
	for _, q := range queries {
		see(q.sql, q.args)
	}
}

type watchedDialect struct {
	dialect
	see watcher
}

func (d watchedDialect) read(ctx context.Context, queries []Query) error {
	d.see.all(nil, queries)
	return d.dialect.read(ctx, queries)
}

func (d watchedDialect) begin(ctx context.Context) (session, error) {
	s, err := d.dialect.begin(ctx)
	return watchedSession{s, d.see}, err
}

type watchedSession struct {
	session
	see watcher
}

func (s watchedSession) send(ctx context.Context, statements []statement, queries []Query) error {
	s.see.all(statements, queries)
	return s.session.send(ctx, statements, queries)
}

func (s watchedSession) exec(ctx context.Context, statements []statement) (int64, error) {
	s.see.all(statements, nil)
	return s.session.exec(ctx, statements)
}
