package mapping

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/storedpb"
)

// anyLayout draws a legacy table that can say some of what we can.
func anyLayout(t *rapid.T) *Layout {
	b := &Bound{columns: map[Field]Column{}, codes: map[Field]codebook{}}
	l := &Layout{archive: b, zone: time.UTC}
	for _, field := range []Field{State, Visibility, PublishAt, Deleted, Title} {
		if field != Title && !rapid.Bool().Draw(t, string(field)) {
			continue
		}
		b.columns[field] = Column{Type: "varchar"}
		if field == State || field == Visibility {
			codes := Codes{}
			for n := range int32(len(apiv1.State_name)) {
				if word := words(field)[n]; word != "" && (n == 1 || rapid.Bool().Draw(t, word)) {
					codes[word] = []string{word}
				}
			}
			b.codes[field] = bindCodes(new(complaints), field, Column{}, codes)
		}
		if field != Deleted {
			l.codecs = append(l.codecs, l.codec(field, b.columns[field]))
		}
	}
	return l
}

func anyArchive(t *rapid.T) archive.Archive {
	f := &storedpb.Facts{Mid: 1, Version: 1, Private: rapid.Bool().Draw(t, "private"), Locked: rapid.Bool().Draw(t, "locked")}
	a := archive.Archive{AID: 1, State: archive.StateOf(f)}
	f.TrashedAt = int64(rapid.IntRange(0, 1).Draw(t, "trashed"))
	f.Progress = storedpb.Progress(rapid.Int32Range(0, int32(len(storedpb.Progress_name)-1)).Draw(t, "progress"))
	if f.Progress == storedpb.Progress_PROGRESS_NONE || rapid.Bool().Draw(t, "live") {
		f.LiveRevision, f.LiveText, a.LiveContent = 1, 1, &storedpb.Content{Title: "approved"}
		a.Content = a.LiveContent
	}
	if f.Progress != storedpb.Progress_PROGRESS_NONE {
		f.PendingRevision, f.PendingText, a.Content = 2, 2, &storedpb.Content{Title: "pending"}
		f.PublishAt = time.Now().Add(time.Hour).UnixMicro()
	}
	return a
}

func TestWhatIsWrittenBackIsAsPublicAsOursAndEchoesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l, p := anyLayout(t), Pair{Ours: anyArchive(t)}
		if wanted, hasRow := l.toRow(p.ours()); hasRow {
			p.Row = &Row{rowValues: rowValues{ImportRow: &apiv1.ImportRow{State: open}, deleted: wanted.deleted}}
			for _, c := range l.codecs {
				if text := c.write(wanted.ImportRow); text != "" {
					if err := c.read(p.Row.ImportRow, text); err != nil {
						t.Fatal(err)
					}
				}
			}
		}
		shown := p.Row != nil && p.Row.state() == open && p.Row.GetVisibility() != private
		if shown != (p.Ours.Shown() != 0) || shown && p.Row.GetTitle() != "approved" {
			t.Errorf("legacy holds %+v for %+v", p.Row, p.Ours.Facts())
		}
		if p.Row != nil && p.Row.effectiveState() == scheduled && p.Ours.Progress() != storedpb.Progress_PROGRESS_SCHEDULED {
			t.Errorf("legacy would open %+v, which is not approved", p.Row)
		}
		if _, lockable := l.archive.codes[State].codes[int32(locked)]; lockable && p.Ours.Private() && p.Row != nil && p.Row.GetVisibility() != private {
			if state := p.Row.state(); state != locked && state != deleted {
				t.Errorf("an approval in legacy would publish %+v, which is private", p.Row)
			}
		}
		if differences := l.Differences(p); len(differences) > 0 {
			t.Errorf("the echo %+v differs in %v", p.Row, differences)
		}
		if p.Row != nil {
			p.Row.Title = "changed"
			if !slices.Equal(l.Differences(p), []Field{Title}) {
				t.Errorf("a changed title differs in %v", l.Differences(p))
			}
		}
	})
}

func TestAMappingWithoutTheLanguageKeepsOurs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		live := &storedpb.Content{Title: "ours", Language: "en"}
		ours := archive.Archive{AID: 1, State: archive.StateOf(&storedpb.Facts{Mid: 1, Version: 1, LiveRevision: 1, LiveText: 1}), Content: live, LiveContent: live}
		p := Pair{AID: 1, Ours: ours, Row: &Row{rowValues: rowValues{ImportRow: &apiv1.ImportRow{Mid: 1, Title: "theirs", State: open}}}}
		l := anyLayout(t)
		if row := l.Adopt(p, l.Differences(p)).Row; row.GetLanguage() != "en" {
			t.Errorf("the adopted row is %v", row)
		}
	})
}
