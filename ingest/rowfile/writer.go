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
	// The byte-order mark is how Excel knows UTF-8.
	csvHeader = "\ufeffaid,bvid,mid,title,description,tags,category_id,cover_url,copyright,source,channel,parts," +
		"state,visibility,created_at,published_at,publish_at," +
		"counts.view,counts.like,counts.coin,counts.favorite,counts.share,counts.reply,counts.danmaku," + exportMark +
		",other_states,live_content,lock_reason,reject_reason,deleted_by_staff\r\n"
)

// Writer writes archives in a form that Open reads back to the same fields.
type Writer struct {
	out    *bufio.Writer
	format Format
}

// NewWriter returns a writer to w. Call Flush after the last archive.
func NewWriter(w io.Writer, format Format) *Writer {
	out := bufio.NewWriter(w)
	if format == CSV {
		_, _ = out.WriteString(csvHeader) // a bufio.Writer keeps its error for Flush
	}
	return &Writer{out: out, format: format}
}

// Write adds an archive.
func (w *Writer) Write(a *apiv1.ImportRow) error {
	if a.GetState() == apiv1.State_STATE_UNSPECIFIED {
		return fmt.Errorf("archive %d has no state, and would be imported as open", a.GetAid())
	}
	var line string
	switch w.format {
	case CSV:
		line = newExported(a).csv() + "\r\n"
	case JSONL:
		line = compactJSON(newExported(a)) + "\n"
	default:
		return fmt.Errorf("there is no export format %q; use %s or %s", w.format, CSV, JSONL)
	}
	_, err := w.out.WriteString(line)
	return err
}

// Flush writes out what is buffered.
func (w *Writer) Flush() error { return w.out.Flush() }

// exported spells an archive as the HTTP API does, with 64-bit ids as strings.
type exported struct {
	AID  int64  `json:"aid,string"`
	BVID string `json:"bvid"`
	MID  int64  `json:"mid,string"`
	exportContent
	Channel     string        `json:"channel,omitempty"`
	State       string        `json:"state"`
	Visibility  string        `json:"visibility,omitempty"`
	CreatedAt   string        `json:"created_at,omitempty"`
	PublishedAt string        `json:"published_at,omitempty"`
	PublishAt   string        `json:"publish_at,omitempty"`
	Counts      *exportCounts `json:"counts,omitempty"`

	OtherStates    string         `json:"other_states,omitempty"`
	LiveContent    *exportContent `json:"live_content,omitempty"`
	LockReason     string         `json:"lock_reason,omitempty"`
	RejectReason   string         `json:"reject_reason,omitempty"`
	DeletedByStaff *bool          `json:"deleted_by_staff,omitempty"`
}

// exportContent spells out what is empty, since an import keeps the stored value of what is left out.
type exportContent struct {
	Title       string       `json:"title"`
	Description string       `json:"description"`
	Tags        []string     `json:"tags"`
	CategoryID  int32        `json:"category_id"`
	CoverURL    string       `json:"cover_url"`
	Copyright   string       `json:"copyright,omitempty"`
	Source      string       `json:"source"`
	Parts       []exportPart `json:"parts"`
}

type exportPart struct {
	CID             int64  `json:"cid,string,omitempty"`
	Filename        string `json:"filename"`
	Title           string `json:"title"`
	DurationSeconds int32  `json:"duration_seconds"`
}

type exportCounts struct {
	View     int64 `json:"view"`
	Like     int64 `json:"like"`
	Coin     int64 `json:"coin"`
	Favorite int64 `json:"favorite"`
	Share    int64 `json:"share"`
	Reply    int64 `json:"reply"`
	Danmaku  int64 `json:"danmaku"`
}

// revision is a message with a revision's content.
type revision interface {
	GetTitle() string
	GetDescription() string
	GetTags() []string
	GetCategoryId() int32
	GetCoverUrl() string
	GetCopyright() apiv1.Copyright
	GetSource() string
	GetParts() []*apiv1.Part
}

func newContent(r revision) exportContent {
	c := exportContent{
		Title: r.GetTitle(), Description: r.GetDescription(), Tags: append([]string{}, r.GetTags()...), CategoryID: r.GetCategoryId(),
		CoverURL: r.GetCoverUrl(), Copyright: enumName(r.GetCopyright()), Source: r.GetSource(), Parts: make([]exportPart, len(r.GetParts())),
	}
	for i, p := range r.GetParts() {
		c.Parts[i] = exportPart{p.GetCid(), p.GetFilename(), p.GetTitle(), p.GetDurationSeconds()}
	}
	return c
}

func newExported(a *apiv1.ImportRow) exported {
	e := exported{
		AID: a.Aid, BVID: idgen.AID(a.Aid).BVID(), MID: a.Mid, exportContent: newContent(a), Channel: a.Channel,
		State: enumName(a.State), Visibility: enumName(a.Visibility),
		CreatedAt: formatTime(a.CreatedAt), PublishedAt: formatTime(a.PublishedAt), PublishAt: formatTime(a.PublishAt),
		LockReason: a.LockReason, RejectReason: a.RejectReason, DeletedByStaff: a.DeletedByStaff,
	}
	var others []string
	for _, state := range a.OtherStates {
		others = append(others, state.String())
	}
	e.OtherStates = strings.Join(others, "|")
	if a.LiveContent != nil {
		e.LiveContent = new(newContent(a.LiveContent))
	}
	if c := a.Counts; c != nil {
		e.Counts = &exportCounts{c.View, c.Like, c.Coin, c.Favorite, c.Share, c.Reply, c.Danmaku}
	}
	return e
}

func (e exported) csv() string {
	decimal := func(n int64) string { return strconv.FormatInt(n, 10) }
	// A rounded aid is recovered through the bvid, but a mid has no such twin.
	mid := decimal(e.MID)
	if len(mid) >= roundedDigits {
		mid = "'" + mid
	}
	var parts string
	if len(e.Parts) > 0 {
		parts = compactJSON(e.Parts)
	}
	var live, byStaff string
	if e.LiveContent != nil {
		live = compactJSON(*e.LiveContent)
	}
	if e.DeletedByStaff != nil {
		byStaff = strconv.FormatBool(*e.DeletedByStaff)
	}
	counts := make([]string, 7)
	if c := e.Counts; c != nil {
		for i, n := range []int64{c.View, c.Like, c.Coin, c.Favorite, c.Share, c.Reply, c.Danmaku} {
			counts[i] = decimal(n)
		}
	}
	return strings.Join(slices.Concat([]string{
		decimal(e.AID), e.BVID, mid, textCell(e.Title), textCell(e.Description), textCell(joinTags(e.Tags)),
		decimal(int64(e.CategoryID)), textCell(e.CoverURL), e.Copyright, textCell(e.Source), textCell(e.Channel),
		textCell(parts), e.State, e.Visibility, e.CreatedAt, e.PublishedAt, e.PublishAt,
	}, counts, []string{
		"1", textCell(e.OtherStates), textCell(live), textCell(e.LockReason), textCell(e.RejectReason), byStaff,
	}), ",")
}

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

func compactJSON[T exported | exportContent | []exportPart | []string](value T) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // strings and integers always encode
	return strings.TrimSuffix(text.String(), "\n")
}
