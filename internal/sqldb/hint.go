package sqldb

// Using follows a table's name, and holds MySQL to one of its indexes. Where they all start
// with the same column it may take any, and sort every row for each page. SQLite sees a comment.
func Using(index string) string { return " /*! FORCE INDEX (" + index + ") */" }
