package rowfile

import (
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
	"google.golang.org/protobuf/types/known/timestamppb"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/content"
)

// Field names something that a row can give, such as "title" or "counts.view".
type Field string

// Fields returns every field, but for those that only exports have.
func Fields() []Field {
	var names []Field
	for _, f := range fields {
		if !f.standing() {
			names = append(names, f.name)
		}
	}
	return names
}

// kind says what a field's parser is given.
type kind uint8

const (
	kindText   kind = iota // the cell exactly
	kindList               // the cell exactly, or a JSON array
	kindValue              // the trimmed cell, unless it is a mark for "none"
	kindID                 // as kindValue; several columns may give it if they agree
	kindAccess             // the trimmed cell; every column that gives it counts, and all must agree
	kindObject             // a JSON object
)

type field struct {
	name    Field
	kind    kind
	aliases string // other names of its column, normalized
	parse   func(d *draft, text string) error
}

// gates reports whether the field decides who sees an archive, or from when.
func (f *field) gates() bool { return f.kind == kindAccess || f.name == "publish_at" || f.standing() }

// standing reports whether the field is one of those that say what a state leaves out.
func (f *field) standing() bool { return slices.Contains(standingFields, f) }

var fields = slices.Concat([]*field{
	{"aid", kindID, "avid av av号 稿件id 稿件号", (*draft).setAID},
	{"bvid", kindID, "bv bv号", (*draft).setAID},
	{"mid", kindValue, "uid ownermid creatorid authorid uploaderid upmid up主id up主uid up主mid 作者id 作者uid 用户id", into(parseMID, func(d *draft) *int64 { return &d.row.Mid })},
}, contentFields(), []*field{
	{"channel", kindText, "投稿渠道", into(verbatim, func(d *draft) *string { return &d.row.Channel })},
	{"parts", kindList, "", (*draft).setParts},
	{"duration_seconds", kindValue, "duration length 时长 视频时长 时长秒 時長", (*draft).setDuration},
	{"state", kindAccess, "status archivestate archivestatus videostatus reviewstatus publishstatus 状态 稿件状态 审核状态 发布状态 视频状态 狀態", func(d *draft, text string) error { return states.agree(&d.row.State, text) }},
	{"visibility", kindAccess, "可见状态 公开状态 公开范围 谁可以看 权限 观看权限 隐私 隐私设置 可見性 可見範圍", func(d *draft, text string) error { return visibilities.agree(&d.row.Visibility, text) }},
	{"created_at", kindValue, "created ctime createtime createdtime 创建时间 投稿时间 上传时间", moment(func(d *draft) **timestamppb.Timestamp { return &d.row.CreatedAt })},
	{"published_at", kindValue, "pubdate pubtime publishdate publisheddate 发布时间 发布日期 發布時間", moment(func(d *draft) **timestamppb.Timestamp { return &d.row.PublishedAt })},
	{"publish_at", kindValue, "定时发布 定时发布时间", moment(func(d *draft) **timestamppb.Timestamp { return &d.row.PublishAt })},
	counter("view", "play plays", "播放 观看", func(c *apiv1.Counts) *int64 { return &c.View }),
	counter("like", "", "点赞", func(c *apiv1.Counts) *int64 { return &c.Like }),
	counter("coin", "", "投币 硬币", func(c *apiv1.Counts) *int64 { return &c.Coin }),
	counter("favorite", "collect favourites", "收藏", func(c *apiv1.Counts) *int64 { return &c.Favorite }),
	counter("share", "", "分享 转发", func(c *apiv1.Counts) *int64 { return &c.Share }),
	counter("reply", "replies comment comments commentcount 评论数 评论量", "", func(c *apiv1.Counts) *int64 { return &c.Reply }),
	counter("danmaku", "videoreview", "弹幕", func(c *apiv1.Counts) *int64 { return &c.Danmaku }),
}, standingFields)

// contentFields returns how each of content.Fields is read from a cell.
func contentFields() (list []*field) {
	for _, c := range content.Fields {
		f := &field{name: Field(c.Name), kind: kindValue, aliases: c.Aliases}
		switch {
		case c.Name == "cover_url": // A bad address is left for the server to refuse.
			f.parse = through(parseCover, content.Values.SetText, c)
		case c.Name == "copyright":
			f.parse = into(copyrights.parse, func(d *draft) *apiv1.Copyright { return &d.row.Copyright })
		case c.Kind == content.Number:
			f.parse = through(parseNumber, content.Values.SetNumber, c)
		case c.Kind == content.Tags:
			f.kind, f.parse = kindList, through(parseTags, content.Values.SetTags, c)
		case c.Check != nil:
			f.parse = through(c.Parse, content.Values.SetText, c)
		default:
			f.kind, f.parse = kindText, through(verbatim, content.Values.SetText, c)
		}
		list = append(list, f)
	}
	return list
}

// added reports whether the field is one that the first release lacked, so that a file may use its name for something else.
func (f *field) added() bool {
	c := content.Named(f.name)
	return c != nil && c.Added
}

// through parses a cell, and sets a field of content with one of the setters of content.Values.
func through[T any](parse func(string) (T, error), set func(content.Values, *content.Field, T), c *content.Field) func(*draft, string) error {
	return func(d *draft, text string) error {
		value, err := parse(text)
		if err == nil {
			set(d.content, c, value)
		}
		return err
	}
}

// into parses a cell, and stores the value in a place of the row.
func into[T any](parse func(string) (T, error), place func(*draft) *T) func(*draft, string) error {
	return func(d *draft, text string) (err error) {
		*place(d), err = parse(text)
		return err
	}
}

func verbatim(text string) (string, error) { return text, nil }

func moment(place func(*draft) **timestamppb.Timestamp) func(*draft, string) error {
	return func(d *draft, text string) (err error) {
		*place(d), err = d.clock.timestamp(text)
		return err
	}
}

func counter(name, aliases, chineseStems string, place func(*apiv1.Counts) *int64) *field {
	all := []string{aliases, name, name + "s", name + "count", "stat" + name}
	for stem := range strings.FieldsSeq(chineseStems) {
		all = append(all, stem, stem+"量", stem+"数", stem+"次数")
	}
	return &field{Field("counts." + name), kindValue, strings.Join(all, " "), into(parseCount, func(d *draft) *int64 {
		if d.row.Counts == nil {
			d.row.Counts = new(apiv1.Counts)
		}
		return place(d.row.Counts)
	})}
}

// rank says how surely a column's name means a field. Only the surest columns feed it.
type rank uint8

const (
	byLink rank = iota + 1 // a page address, which holds the id
	byAlias
	byName
	byOption
)

type match struct {
	field int // index in fields
	rank  rank
}

// flag is a yes-or-no column that stands for a state or a visibility.
type flag struct {
	field   Field
	yes, no string
}

var (
	flags = spellings(map[flag]string{
		{"visibility", "public", "private"}: "public ispublic visible isvisible 公开 是否公开 是否可见",
		{"visibility", "private", "public"}: "private isprivate hidden ishidden isonlyself 私密 是否私密 是否隐藏 仅自己可见",
		{"state", "deleted", ""}:            "deleted isdeleted 已删除 是否删除",
		{"state", "locked", ""}:             "locked islocked 已锁定 是否锁定",
	})
	matches = indexFields()
)

func indexFields() map[string]match {
	index := map[string]match{}
	for i, f := range fields {
		index[normalize(string(f.name))] = match{i, byName}
		for alias := range strings.FieldsSeq(f.aliases) {
			index[alias] = match{i, byAlias}
		}
	}
	for name, f := range flags {
		index[name] = match{index[string(f.field)].field, byAlias}
	}
	for name := range strings.FieldsSeq("url link videourl 链接 视频链接 视频地址 网址") {
		index[name] = match{index["bvid"].field, byLink}
	}
	return index
}

// matchName finds the field that a normalized name means. To overlook a state
// or a visibility would publish an archive, so part of a name is enough for them.
func matchName(key string) (match, bool) {
	if m, ok := matches[key]; ok {
		return m, true
	}
	has := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(key, word) })
	}
	switch {
	case has("visibility", "privacy", "可见性", "可见范围", "是否公开"):
		return match{matches["visibility"].field, byAlias}, true
	case has("状态") && has("state", "status", "稿件", "审核", "当前"):
		return match{matches["state"].field, byAlias}, true
	}
	return match{}, false
}

// spellings inverts a table of meanings and their space-separated words.
func spellings[T comparable](table map[T]string) map[string]T {
	index := map[string]T{}
	for meaning, words := range table {
		for word := range strings.FieldsSeq(words) {
			index[word] = meaning
		}
	}
	return index
}

// normalize drops what people vary in a name: case, width, spacing and punctuation.
func normalize(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, norm.NFKC.String(name))
}
