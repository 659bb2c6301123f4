// Package mapping knows the shape of a legacy database: what a mapping file says
// of its tables, and how an archive is read from them, compared and written back.
//
// Two values agree if the legacy column would hold the same for both, so what
// legacy cannot express is never a difference. Nothing is written as more public
// than it is: a state with no code takes that of one which viewers cannot see,
// and failing that the archive has no row.
package mapping

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/gaojian/gaojian/ingest/rowfile"
	"github.com/gaojian/gaojian/internal/fault"
)

// Field is an import field, or one of those below.
type Field = rowfile.Field

// The fields that the code tells apart. Deleted, CID, Position and Filename are not import fields.
const (
	AID         Field = "aid"
	BVID        Field = "bvid"
	MID         Field = "mid"
	Title       Field = "title"
	Tags        Field = "tags"
	Parts       Field = "parts"
	Duration    Field = "duration_seconds"
	State       Field = "state"
	Visibility  Field = "visibility"
	Copyright   Field = "copyright"
	CreatedAt   Field = "created_at"
	PublishedAt Field = "published_at"
	PublishAt   Field = "publish_at"
	Deleted     Field = "deleted"
	CID         Field = "cid"
	Position    Field = "position"
	Filename    Field = "filename"
)

// Mapping is a mapping file.
type Mapping struct {
	// TimeZone is that of DATETIME columns: an offset such as +08:00, or a name.
	TimeZone string `yaml:"time_zone"`
	// Milliseconds makes integer times count those, and not seconds.
	Milliseconds bool `yaml:"unix_milliseconds,omitempty"`
	// TagSeparator is empty if the tags are a JSON array.
	TagSeparator string        `yaml:"tag_separator,omitempty"`
	Archive      TableMapping  `yaml:"archive"`
	Video        *TableMapping `yaml:"video,omitempty"`
	// Ignore lists what the operator has confirmed to hide no archive: columns of the mapped
	// tables, as TABLE.COLUMN, and tables that refer to those. They need not exist.
	Ignore []string `yaml:"ignore,omitempty"`
}

// Tables returns the archive table and then the video table, if there is one.
func (m Mapping) Tables() []TableMapping {
	if m.Video == nil {
		return []TableMapping{m.Archive}
	}
	return []TableMapping{m.Archive, *m.Video}
}

// TableMapping names a table's columns by their fields.
type TableMapping struct {
	Table   string           `yaml:"table"`
	Columns map[Field]string `yaml:"columns"`
	Codes   map[Field]Codes  `yaml:"codes,omitempty"`
}

// Codes lists, for each of a field's words, the values that stand for it. The
// first is the one written back, and an empty one also stands for NULL.
type Codes map[string][]string

// MarshalYAML keeps each word's codes on its line.
func (c Codes) MarshalYAML() (any, error) {
	var node yaml.Node
	err := node.Encode(map[string][]string(c))
	for _, child := range node.Content {
		if child.Kind == yaml.SequenceNode {
			child.Style = yaml.FlowStyle
		}
	}
	return &node, err
}

// UnmarshalYAML takes a bare NULL for the empty code. The decoder would drop it from its list.
func (c *Codes) UnmarshalYAML(node *yaml.Node) error {
	var written map[string][]*string
	err := node.Decode(&written)
	*c = make(Codes, len(written))
	for word, codes := range written {
		(*c)[word] = make([]string, len(codes))
		for i, code := range codes {
			if code != nil {
				(*c)[word][i] = *code
			}
		}
	}
	return err
}

// Parse reads a mapping file. Bind checks it against the database.
func Parse(text string) (m Mapping, err error) {
	decoder := yaml.NewDecoder(bytes.NewBufferString(text))
	decoder.KnownFields(true)
	if err := decoder.Decode(&m); err != nil {
		return m, fault.BadField("mapping", "cannot be read: %v", err)
	}
	if err := decoder.Decode(new(Mapping)); !errors.Is(err, io.EOF) {
		return m, fault.BadField("mapping", "has a second YAML document; write it all in one")
	}
	return m, nil
}

// String returns the mapping as a file.
func (m Mapping) String() string {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	_ = encoder.Encode(m) // It holds only strings, and a buffer takes them.
	return text.String()
}

func (m Mapping) zone() (*time.Location, error) {
	if t, err := time.Parse("-07:00", m.TimeZone); err == nil {
		_, offset := t.Zone()
		return time.FixedZone(m.TimeZone, offset), nil
	}
	zone, err := time.LoadLocation(m.TimeZone)
	if err != nil || m.TimeZone == "" || zone == time.Local {
		return time.UTC, fmt.Errorf("time_zone %q is not an offset such as +08:00 or a name such as Asia/Shanghai", m.TimeZone)
	}
	return zone, nil
}
