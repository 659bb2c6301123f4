package inspect

import (
	"slices"
	"strconv"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/gaojian/gaojian/dbproxy/ddl"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
)

const maxSQL = 16 << 10

// refusedFunctions read files, wait, or change the session.
var refusedFunctions = []string{
	"benchmark", "last_insert_id", "load_extension", "load_file", "master_pos_wait", "sleep", "source_pos_wait",
	"wait_for_executed_gtid_set", "wait_until_sql_thread_after_gtids",
}

// statement is a SELECT that reads only a shard's tables.
type statement struct {
	tree   sqlparser.TableStatement
	tables []string // that a shard has
}

func parse(text string) (statement, error) {
	s := statement{tables: ddl.Shard.Steps(sqldb.MySQL).Tables()}
	if len(text) > maxSQL {
		return s, fault.BadField("sql", "must be at most %d bytes", maxSQL)
	}
	parser, err := sqlparser.New(sqlparser.Options{})
	if err != nil {
		return s, err
	}
	trees, err := parser.ParseMultipleIgnoreEmpty(text)
	if err != nil {
		return s, fault.BadField("sql", "cannot be read: %v", err)
	}
	if len(trees) == 1 {
		s.tree, _ = trees[0].(sqlparser.TableStatement)
	}
	if s.tree == nil {
		return s, fault.BadField("sql", "must be one SELECT")
	}

	var named []string // by WITH, which the walk meets before their uses
	return s, sqlparser.Walk(func(node sqlparser.SQLNode) (bool, error) {
		if cte, ok := node.(*sqlparser.CommonTableExpr); ok {
			named = append(named, cte.ID.String())
		}
		if problem := s.problem(node, named); problem != "" {
			return false, fault.BadField("sql", "%s", problem)
		}
		return true, nil
	}, s.tree)
}

func (s statement) problem(node sqlparser.SQLNode, named []string) string {
	switch n := node.(type) {
	case *sqlparser.Select:
		if n.Lock != sqlparser.NoLock {
			return "must not lock rows"
		}
	case *sqlparser.Union:
		if n.Lock != sqlparser.NoLock {
			return "must not lock rows"
		}
	case *sqlparser.SelectInto:
		return "must not have INTO"
	case *sqlparser.LockingFunc, *sqlparser.GTIDFuncExpr, *sqlparser.Nextval, *sqlparser.Variable, *sqlparser.AssignmentExpr, *sqlparser.Argument:
		return "must not use " + sqlparser.String(n)
	case *sqlparser.FuncExpr:
		if !n.Qualifier.IsEmpty() || slices.Contains(refusedFunctions, n.Name.Lowered()) {
			return "must not call " + n.Name.String()
		}
	case *sqlparser.CommonTableExpr:
		if s.isTable(n.ID) {
			return "must not hide the table " + n.ID.String()
		}
	case *sqlparser.AliasedTableExpr:
		table, ok := n.Expr.(sqlparser.TableName)
		if name := table.Name.String(); ok && (!table.Qualifier.IsEmpty() || !s.isTable(table.Name) && name != "dual" && !slices.Contains(named, name)) {
			return "names " + sqlparser.String(table) + ", but a shard's tables are " + strings.Join(s.tables, ", ")
		}
	}
	return ""
}

func (s statement) isTable(name sqlparser.IdentifierCS) bool {
	return slices.Contains(s.tables, strings.ToLower(name.String()))
}

// on returns the statement for one shard. It is written anew from the tree, so
// what runs is what was checked. Each table becomes a subquery for that shard's rows:
// others may share the database, and every index starts with the shard's number.
func (s statement) on(shard idgen.Shard, engine sqldb.Engine) string {
	return sqlparser.NewTrackedBuffer(func(out *sqlparser.TrackedBuffer, node sqlparser.SQLNode) {
		switch n := node.(type) {
		case *sqlparser.ParsedComments: // Hints in them could lift the time limit.
			return
		case *sqlparser.AliasedTableExpr:
			table, _ := n.Expr.(sqlparser.TableName)
			alias := n.As
			if alias.IsEmpty() {
				alias = table.Name
			}
			if s.isTable(table.Name) {
				out.Myprintf("(select * from %s where shard = %s) as %v", strings.ToLower(table.Name.String()), strconv.Itoa(int(shard)), alias)
				return
			} else if table.Name.String() == "dual" && engine == sqldb.SQLite {
				out.WriteString("(select 1)")
				return
			}
		case *sqlparser.ComparisonExpr:
			if like := n.Operator == sqlparser.LikeOp || n.Operator == sqlparser.NotLikeOp; like && n.Escape == nil && engine == sqldb.SQLite {
				n.Format(out)
				out.WriteString(` escape '\'`) // as MySQL has by default
				return
			}
		case *sqlparser.Literal:
			if n.Type == sqlparser.StrVal && engine == sqldb.SQLite {
				out.WriteString("'" + strings.ReplaceAll(n.Val, "'", "''") + "'")
				return
			}
		}
		node.Format(out)
	}).WriteNode(s.tree).String()
}
