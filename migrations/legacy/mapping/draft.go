package mapping

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/ingest/rowfile"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// unknown is the word under which a draft lists the codes that it cannot read.
const unknown = "unknown"

var (
	archiveName = regexp.MustCompile(`(?i)^(t_|tb_|tbl_)?archives?$`)
	videoName   = regexp.MustCompile(`(?i)^(t_|tb_|tbl_)?(archive_)?(video|part)s?$`)
	deletedName = regexp.MustCompile(`(?i)^(is_?)?(del|deleted?|removed)(_?(at|time|flag))?$`)
	enumValue   = regexp.MustCompile(`'((?:[^']|'')*)'`)

	videoColumns = map[Field][]string{
		AID: {"aid", "archive_id"}, CID: {"cid", "id"}, Position: {"position", "index_order", "page", "idx", "seq", "ordinal", "sort_order"},
		Filename: {"filename", "file_name"}, Title: {"title", "part", "eptitle"}, Duration: {"duration_seconds", "duration"},
	}
)

// Draft guesses a mapping from the names of columns and a sample of their values.
// Tables that are not named are looked for by their usual names. It guesses no
// numeric state or visibility, since systems disagree on which is the public one.
func Draft(ctx context.Context, on Session, archiveTable, videoTable string) (Mapping, error) {
	schema, err := Describe(ctx, on)
	if err != nil {
		return Mapping{}, err
	}
	archives, found := schema.find(archiveTable, archiveName)
	videos, hasVideos := schema.find(videoTable, videoName)
	if !found || videoTable != "" && !hasVideos {
		return Mapping{}, fault.New(fault.Precondition, "NO_SUCH_TABLE",
			"cannot tell the archive and video tables among %v; name them to `gaojian legacy draft`, and give its output as --mapping", slices.Sorted(maps.Keys(schema)))
	}

	d := drafter{on: on}
	m := Mapping{Archive: d.archive(ctx, archives)}
	if hasVideos && m.Archive.Columns[Parts] == "" {
		m.Video = d.video(ctx, videos)
	}
	// The parts have their own durations, and their sum hides no archive.
	if total, ok := archives.column(m.Archive.Columns[Duration]); ok && (m.Video != nil || m.Archive.Columns[Parts] != "") {
		delete(m.Archive.Columns, Duration)
		m.Ignore = []string{total.String()}
	}
	if c, ok := archives.column(m.Archive.Columns[Tags]); ok && c.Type != "json" {
		m.TagSeparator = separatorOf(d.sample(ctx, c))
	}
	for _, field := range []Field{CreatedAt, PublishedAt} {
		if c, ok := archives.column(m.Archive.Columns[field]); ok && c.Bits() == 64 {
			m.Milliseconds = m.Milliseconds || slices.ContainsFunc(d.sample(ctx, c), func(v string) bool { return len(v) > len("9999999999") })
		}
	}
	if d.err != nil {
		return m, d.err
	}
	m.TimeZone, err = serverZone(ctx, on)
	return m, err
}

func (s Schema) find(name string, usual *regexp.Regexp) (Table, bool) {
	for _, candidate := range slices.Sorted(maps.Keys(s)) {
		if candidate == name || name == "" && usual.MatchString(candidate) {
			return s[candidate], true
		}
	}
	return Table{}, false
}

// serverZone returns the zone in which the server's NOW() speaks to other sessions.
func serverZone(ctx context.Context, on Session) (zone string, err error) {
	var offset int
	err = Query(ctx, on, sqldb.Into(&zone, &offset),
		"SELECT @@global.time_zone, TIMESTAMPDIFF(SECOND, UTC_TIMESTAMP(), CONVERT_TZ(UTC_TIMESTAMP(), '+00:00', @@global.time_zone))")
	if zone == "SYSTEM" {
		zone = time.Now().In(time.FixedZone("", offset)).Format("-07:00")
	}
	return zone, err
}

// drafter keeps the first error of its queries.
type drafter struct {
	on  Session
	err error
}

func (d *drafter) archive(ctx context.Context, t Table) TableMapping {
	m, meanings := d.table(ctx, t), map[Field]rowfile.Meaning{}
	for _, c := range t.Columns {
		meaning, ok := rowfile.MeaningOf(c.Name)
		earlier, taken := meanings[meaning.Field]
		if ok && c.Name != m.Columns[Deleted] && (!taken || meaning.Exact || earlier.Yes != "" && meaning.Yes == "") {
			m.Columns[meaning.Field], meanings[meaning.Field] = c.Name, meaning
		}
	}
	if id, ok := t.column("id"); ok && m.Columns[AID] == "" {
		m.Columns[AID] = id.Name
	}
	for _, field := range []Field{State, Visibility, Copyright} {
		if c, ok := t.column(m.Columns[field]); ok {
			m.Codes[field] = d.codes(ctx, field, c, meanings[field])
		}
	}
	return m
}

func (d *drafter) video(ctx context.Context, t Table) *TableMapping {
	m := d.table(ctx, t)
	for field, names := range videoColumns {
		for _, name := range slices.Backward(names) {
			if c, ok := t.column(name); ok {
				m.Columns[field] = c.Name
			}
		}
	}
	return &m
}

func (d *drafter) table(ctx context.Context, t Table) TableMapping {
	m := TableMapping{Table: t.Name, Columns: map[Field]string{}, Codes: map[Field]Codes{}}
	if i := slices.IndexFunc(t.Columns, func(c Column) bool { return deletedName.MatchString(c.Name) }); i >= 0 {
		c := t.Columns[i]
		m.Columns[Deleted] = c.Name
		if !c.numeric() && !c.temporal() {
			m.Codes[Deleted] = Codes{unknown: d.sample(ctx, c)}
		}
	}
	return m
}

func (d *drafter) codes(ctx context.Context, field Field, c Column, meaning rowfile.Meaning) Codes {
	const unspecified = "unspecified"
	switch {
	case meaning.Yes != "" && c.numeric() && meaning.No == "":
		return Codes{meaning.Yes: {"1"}, "open": {"0"}}
	case meaning.Yes != "" && c.numeric():
		return Codes{meaning.Yes: {"1"}, meaning.No: {"0"}}
	case field == Copyright && c.numeric():
		return Codes{unspecified: {"0"}, "original": {"1"}, "repost": {"2"}}
	}
	codes, values := Codes{}, d.sample(ctx, c)
	for _, value := range values {
		word := unknown
		if n, ok := wordValue(field, value); ok {
			word = words(field)[n]
		}
		codes[word] = append(codes[word], value)
	}
	if c.numeric() {
		if len(codes) == 0 {
			codes[unknown] = nil
		}
		return codes
	}
	for _, word := range words(field) {
		if codes[word] != nil || c.Type == "enum" || word == unspecified || int64(len(word)) > c.Size {
			continue
		}
		code := word
		if len(values) > 0 && strings.HasPrefix(values[0], strings.ToUpper(string(field))+"_") {
			code = strings.ToUpper(string(field) + "_" + word)
		}
		codes[word] = []string{code}
	}
	if field == Copyright { // A blank state or visibility gets no code, since it does not say that the archive is public.
		codes[unspecified] = append(codes[unspecified], "")
	}
	return codes
}

// sample returns values of a column, the commonest first.
func (d *drafter) sample(ctx context.Context, c Column) (values []string) {
	if c.Type == "enum" {
		for _, match := range enumValue.FindAllStringSubmatch(c.Definition, -1) {
			values = append(values, strings.ReplaceAll(match[1], "''", "'"))
		}
		return values
	}
	if d.err == nil {
		d.err = Query(ctx, d.on, sqldb.Append(&values), "SELECT v FROM (SELECT "+c.selected()+" AS v FROM "+Quote(c.Table)+
			" LIMIT 20000) AS s WHERE LENGTH(v) > 0 GROUP BY v ORDER BY COUNT(*) DESC, v LIMIT 100")
	}
	return values
}

func separatorOf(cells []string) string {
	count := func(part string) (n int) {
		for _, cell := range cells {
			n += min(strings.Count(cell, part), 1)
		}
		return n
	}
	switch {
	case 2*(count(`["`)+count("[]")) > len(cells):
		return ""
	case count("|") > count(","):
		return "|"
	}
	return ","
}

// words returns a coded field's words by their numbers.
func words(field Field) map[int32]string {
	names := map[Field]map[int32]string{
		State: apiv1.State_name, Visibility: apiv1.Visibility_name, Copyright: apiv1.Copyright_name, Deleted: {0: "no", 1: "yes"},
	}[field]
	words := map[int32]string{}
	for n, name := range names {
		if n != 0 || field == Copyright || field == Deleted {
			words[n] = strings.TrimPrefix(strings.ToLower(name), string(field)+"_")
		}
	}
	if field == State {
		delete(words, int32(apiv1.State_STATE_DRAFT)) // A draft is never shared with a legacy database.
	}
	return words
}

// wordValue reads a value that is a word, such as "open", as an import would.
func wordValue(field Field, text string) (int32, bool) {
	if _, err := strconv.Atoi(text); err == nil || field == Deleted {
		return 0, false
	}
	row, err := rowfile.ParseCell(field, text, time.UTC)
	n := int32(row.GetState()) + int32(row.GetVisibility()) + int32(row.GetCopyright()) // Only one is set.
	return n, err == nil && row.GetState() != apiv1.State_STATE_DRAFT && (n != 0 || field == Copyright)
}
