package rowfile

import apiv1 "github.com/gaojian/gaojian/api/v1"

// clearing says how a file empties a field that is stored.
type clearing struct {
	// byBlank means that a blank cell does. Otherwise it takes a value, such as 0.
	byBlank bool
	empty   func(*apiv1.ImportRow) bool
}

// A schedule is not here, since a blank cell must not publish early.
var clearings = map[Field]clearing{
	"description":     {true, func(r *apiv1.ImportRow) bool { return r.GetDescription() == "" }},
	"tags":            {true, func(r *apiv1.ImportRow) bool { return len(r.GetTags()) == 0 }},
	"cover_url":       {true, func(r *apiv1.ImportRow) bool { return r.GetCoverUrl() == "" }},
	"source":          {true, func(r *apiv1.ImportRow) bool { return r.GetSource() == "" }},
	"channel":         {true, func(r *apiv1.ImportRow) bool { return r.GetChannel() == "" }},
	"category_id":     {false, func(r *apiv1.ImportRow) bool { return r.GetCategoryId() == 0 }},
	"copyright":       {false, func(r *apiv1.ImportRow) bool { return r.GetCopyright() == apiv1.Copyright_COPYRIGHT_UNSPECIFIED }},
	"counts.view":     {false, func(r *apiv1.ImportRow) bool { return r.GetCounts().GetView() == 0 }},
	"counts.like":     {false, func(r *apiv1.ImportRow) bool { return r.GetCounts().GetLike() == 0 }},
	"counts.coin":     {false, func(r *apiv1.ImportRow) bool { return r.GetCounts().GetCoin() == 0 }},
	"counts.favorite": {false, func(r *apiv1.ImportRow) bool { return r.GetCounts().GetFavorite() == 0 }},
	"counts.share":    {false, func(r *apiv1.ImportRow) bool { return r.GetCounts().GetShare() == 0 }},
	"counts.reply":    {false, func(r *apiv1.ImportRow) bool { return r.GetCounts().GetReply() == 0 }},
	"counts.danmaku":  {false, func(r *apiv1.ImportRow) bool { return r.GetCounts().GetDanmaku() == 0 }},
}

// cleared returns the fields that the row empties, as against those that it leaves out.
func (d *draft) cleared() (names []string) {
	for i, f := range fields {
		given, blank := d.given&(1<<i) != 0, d.blank&(1<<i) != 0
		if !given && !blank {
			continue
		}
		if c, ok := clearings[f.name]; ok && (given || c.byBlank) && c.empty(d.row) {
			names = append(names, string(f.name))
		}
	}
	if d.wholeParts {
		names = append(names, "parts")
	}
	return names
}
