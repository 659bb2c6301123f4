package rowfile

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/timestamppb"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/content"
	"github.com/gaojian/gaojian/idgen"
)

// Format is a format of exports.
type Format string

// The formats.
const (
	CSV   Format = "csv"
	JSONL Format = "jsonl"
)

const (
	// exportMark is the column that tells an export, whose leading apostrophes
	// may be guards, from any other file, where they are the user's text.
	exportMark    = "gaojian_export"
	exportMarkKey = "gaojianexport"
	// A spreadsheet shows a number of this many digits rounded, and saves what it shows.
	roundedDigits = 12
)

// csvHeader starts with a byte-order mark, which is how Excel knows UTF-8.
var csvHeader = "\ufeff" + strings.Join(slices.Concat(
	[]string{"aid", "bvid", "mid"},
	contentCells(false, func(f *content.Field) string { return string(f.Name) }),
	[]string{
		"channel", "parts", "state", "visibility", "created_at", "published_at", "publish_at",
		"counts.view", "counts.like", "counts.coin", "counts.favorite", "counts.share", "counts.reply", "counts.danmaku",
		exportMark, "other_states", "live_content", "lock_reason", "reject_reason", "deleted_by_staff",
	},
	contentCells(true, func(f *content.Field) string { return string(f.Name) }),
), ",")

// localColumns follow csvHeader in a file for a person. They repeat the times in a form
// that a spreadsheet takes for dates. That form has no offset, so an import passes over them.
var localColumns = []string{"local_created", "local_published", "local_scheduled"}

// isExportsOwn reports whether a column's key is of one that an export has, and that feeds no field.
func isExportsOwn(key string) bool {
	return key == exportMarkKey || slices.ContainsFunc(localColumns, func(name string) bool { return strings.ReplaceAll(name, "_", "") == key })
}

// contentCells returns a cell for each field of content that was, or was not, added after the first release.
// The added ones end the line, so that no column moves.
func contentCells(added bool, cell func(*content.Field) string) (cells []string) {
	for _, f := range content.Fields {
		if f.Added == added {
			cells = append(cells, cell(f))
		}
	}
	return cells
}

// Writer writes archives in a form that Open reads back to the same fields.
type Writer struct {
	out    *bufio.Writer
	format Format
	zone   *time.Location
}

// NewWriter returns a writer to w. Call Flush after the last archive.
// If zone is not nil, a CSV file ends in localColumns, with the times in that zone.
func NewWriter(w io.Writer, format Format, zone *time.Location) *Writer {
	out := bufio.NewWriter(w)
	if format == CSV {
		header := csvHeader
		if zone != nil {
			header += "," + strings.Join(localColumns, ",")
		}
		_, _ = out.WriteString(header + "\r\n") // a bufio.Writer keeps its error for Flush
	}
	return &Writer{out: out, format: format, zone: zone}
}

// Write adds an archive.
func (w *Writer) Write(a *apiv1.ImportRow) error {
	if a.GetState() == apiv1.State_STATE_UNSPECIFIED {
		return fmt.Errorf("archive %d has no state, and would be imported as open", a.GetAid())
	}
	var line string
	switch w.format {
	case CSV:
		line = csvLine(a) + w.localCells(a) + "\r\n"
	case JSONL:
		line = jsonLine(a) + "\n"
	default:
		return fmt.Errorf("there is no export format %q; use %s or %s", w.format, CSV, JSONL)
	}
	_, err := w.out.WriteString(line)
	return err
}

// Flush writes out what is buffered.
func (w *Writer) Flush() error { return w.out.Flush() }

// localCells returns the cells of localColumns, each after its comma, if the file has them.
func (w *Writer) localCells(a *apiv1.ImportRow) (cells string) {
	if w.zone == nil {
		return ""
	}
	for _, t := range []*timestamppb.Timestamp{a.GetCreatedAt(), a.GetPublishedAt(), a.GetPublishAt()} {
		cells += ","
		if t != nil {
			cells += t.AsTime().In(w.zone).Format(time.DateTime)
		}
	}
	return cells
}

func csvLine(a *apiv1.ImportRow) string {
	// A rounded aid is recovered through the bvid, but a mid has no such twin.
	mid := decimal(a.GetMid())
	if len(mid) >= roundedDigits {
		mid = "'" + mid
	}
	var parts, live, byStaff string
	if len(a.GetParts()) > 0 {
		parts = partsJSON(a.GetParts())
	}
	if a.GetLiveContent() != nil {
		live = liveJSON(a.GetLiveContent())
	}
	if a.DeletedByStaff != nil {
		byStaff = strconv.FormatBool(a.GetDeletedByStaff())
	}
	counts := make([]string, len(archive.Counts{}))
	if a.GetCounts() != nil {
		for i, n := range archive.CountsOf(a.GetCounts()) {
			counts[i] = decimal(n)
		}
	}
	values := content.Of(a)
	cell := func(f *content.Field) string {
		switch {
		case f.IsText():
			return textCell(exportText(f, values))
		case f.Kind == content.Tags:
			return textCell(joinTags(values.Tags(f)))
		case f.Kind == content.Choice && values.Empty(f):
			return ""
		default:
			return values.Word(f)
		}
	}
	return strings.Join(slices.Concat(
		[]string{decimal(a.GetAid()), idgen.AID(a.GetAid()).BVID(), mid},
		contentCells(false, cell),
		[]string{
			textCell(a.GetChannel()), textCell(parts), enumName(a.GetState()), enumName(a.GetVisibility()),
			formatTime(a.GetCreatedAt()), formatTime(a.GetPublishedAt()), formatTime(a.GetPublishAt()),
		},
		counts,
		[]string{"1", textCell(otherStates(a)), textCell(live), textCell(a.GetLockReason()), textCell(a.GetRejectReason()), byStaff},
		contentCells(true, cell),
	), ",")
}

// jsonLine spells an archive as the HTTP API does, with 64-bit ids as strings.
func jsonLine(a *apiv1.ImportRow) string {
	var o exportObject
	o.addText("aid", decimal(a.GetAid()))
	o.addText("bvid", idgen.AID(a.GetAid()).BVID())
	o.addText("mid", decimal(a.GetMid()))
	o.addContent(content.Of(a), a.GetParts())
	o.addText("channel", a.GetChannel())
	o.addText("state", enumName(a.GetState()))
	o.addText("visibility", enumName(a.GetVisibility()))
	o.addText("created_at", formatTime(a.GetCreatedAt()))
	o.addText("published_at", formatTime(a.GetPublishedAt()))
	o.addText("publish_at", formatTime(a.GetPublishAt()))
	if a.GetCounts() != nil {
		var counts exportObject
		for i, n := range archive.CountsOf(a.GetCounts()) {
			counts.add(archive.Counter(i).String(), decimal(n))
		}
		o.add("counts", counts.json())
	}
	o.addText("other_states", otherStates(a))
	if a.GetLiveContent() != nil {
		o.add("live_content", liveJSON(a.GetLiveContent()))
	}
	o.addText("lock_reason", a.GetLockReason())
	o.addText("reject_reason", a.GetRejectReason())
	if a.DeletedByStaff != nil {
		o.add("deleted_by_staff", strconv.FormatBool(a.GetDeletedByStaff()))
	}
	return o.json()
}

// exportObject is the members of a JSON object, in order.
type exportObject []string

func (o *exportObject) json() string { return "{" + strings.Join(*o, ",") + "}" }

// add takes a value that is JSON already.
func (o *exportObject) add(name, value string) { *o = append(*o, `"`+name+`":`+value) }

// addText leaves out an empty text.
func (o *exportObject) addText(name, text string) {
	if text != "" {
		o.add(name, compactJSON(text))
	}
}

// addContent spells out what is empty, since an import keeps the stored value of what is left out.
// It does leave out an empty field that the first release lacked, since that release's import stops at an unknown member.
func (o *exportObject) addContent(values content.Values, parts []*apiv1.Part) {
	for _, f := range content.Fields {
		switch name := string(f.Name); {
		case values.Empty(f) && (f.Added || f.Kind == content.Choice):
		case f.IsText():
			o.add(name, compactJSON(exportText(f, values)))
		case f.Kind == content.Tags:
			o.add(name, compactJSON(append([]string{}, values.Tags(f)...)))
		case f.Kind == content.Choice:
			o.addText(name, values.Word(f))
		default:
			o.add(name, values.Word(f))
		}
	}
	o.add("parts", partsJSON(parts))
}

// exportText keeps a value that is also a mark for "none", such as the language nan, from being read back as that mark.
func exportText(f *content.Field, values content.Values) string {
	text := values.Text(f)
	if f.Canonical != nil && meansNone(text) && f.Canonical(strings.ToUpper(text)) == text {
		return strings.ToUpper(text)
	}
	return text
}

func liveJSON(live *apiv1.Content) string {
	var o exportObject
	o.addContent(content.Of(live), live.GetParts())
	return o.json()
}

type exportPart struct {
	CID             int64  `json:"cid,string,omitempty"`
	Filename        string `json:"filename"`
	Title           string `json:"title"`
	DurationSeconds int32  `json:"duration_seconds"`
}

func partsJSON(parts []*apiv1.Part) string {
	list := make([]exportPart, len(parts))
	for i, p := range parts {
		list[i] = exportPart{p.GetCid(), p.GetFilename(), p.GetTitle(), p.GetDurationSeconds()}
	}
	return compactJSON(list)
}

func otherStates(a *apiv1.ImportRow) string {
	var names []string
	for _, state := range a.GetOtherStates() {
		names = append(names, state.String())
	}
	return strings.Join(names, "|")
}

func decimal(n int64) string { return strconv.FormatInt(n, 10) }

// joinTags prefers the form that is easy to edit, where it reads back exactly.
func joinTags(tags []string) string {
	plain := strings.Join(tags, "|")
	if back, err := parseTags(plain); err == nil && slices.Equal(back, tags) && !meansNone(plain) {
		return plain
	}
	return compactJSON(tags)
}

// textCell always quotes, so that a semicolon or a tab starts no cell in any locale.
func textCell(text string) string {
	if text == "" {
		return ""
	}
	if needsGuard(text) {
		text = "'" + text
	}
	return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
}

// needsGuard reports whether text could be taken for a formula, or for guarded text.
func needsGuard(text string) bool {
	text = strings.TrimLeft(text, "'")
	first, _ := utf8.DecodeRuneInString(text)
	visible, _ := utf8.DecodeRuneInString(strings.TrimSpace(text))
	return unicode.IsControl(first) || strings.ContainsRune("=+-@＝＋－＠", visible)
}

func unguard(text string) string {
	if rest, ok := strings.CutPrefix(text, "'"); ok && needsGuard(rest) {
		return rest
	}
	return text
}

func enumName[T interface {
	~int32
	fmt.Stringer
}](value T) string {
	if value == 0 {
		return ""
	}
	return value.String()
}

func formatTime(t *timestamppb.Timestamp) string {
	if t == nil {
		return ""
	}
	return t.AsTime().Format(time.RFC3339Nano)
}

func compactJSON[T string | []string | []exportPart](value T) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // strings and integers always encode
	return strings.TrimSuffix(text.String(), "\n")
}
