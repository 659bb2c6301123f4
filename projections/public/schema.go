package public

import (
	"embed"

	"github.com/gaojian/gaojian/internal/sqldb"
)

//go:embed ddl
var ddlFiles embed.FS

// Schema is the tables of the model's database.
var Schema = sqldb.Schema{Part: "public", Steps: sqldb.StepsIn(ddlFiles, "ddl")}
