package legacy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/migrations/legacy/mapping"
)

func describeUnread(names []string) string {
	return "these columns and tables are neither mapped nor ignored: " + strings.Join(names, ", ") +
		". Any of them may hide archives that would be public here. In a mapping file, map each one, " +
		"or list it under `ignore:` if it hides nothing; `gaojian legacy draft` prints a file to begin with"
}

// unread names the columns and tables that the mapping neither reads nor ignores, apart from some.
func (s *source) unread(ctx context.Context, except []string) (names []string, err error) {
	found, err := mapping.FindUnread(ctx, s, s.mapping)
	for _, u := range found {
		if !slices.Contains(except, u.Name) {
			names = append(names, u.Name)
		}
	}
	return names, err
}

// requireAllRead refuses a mapping that leaves out anything but the unreviewed names.
func (s *source) requireAllRead(ctx context.Context, unreviewed []string) error {
	names, err := s.unread(ctx, unreviewed)
	if err != nil || len(names) == 0 {
		return err
	}
	return refusal("MAPPING_INCOMPLETE", "%s", describeUnread(names))
}

// requireAllVisible refuses a user from whom the catalog may hide tables and columns. MySQL
// tells only a user with a privilege on the whole database that a table does not exist.
func (s *source) requireAllVisible(ctx context.Context) error {
	err := mapping.Query(ctx, s, sqldb.Into(new(int)), "SELECT 1 FROM gaojian_no_such_table")
	switch {
	case hasNumber(err, erTableDenied):
		return refusal("SOURCE_UNFIT", "the user needs SELECT on the whole database %s, to see every table that refers to archives", s.url.Name())
	case hasNumber(err, erNoSuchTable):
		return nil
	}
	return err
}

// unreviewed returns the unread names with which an adoption may go on. An earlier release
// asked for no ignore list, so for its adoptions those are all that are unread when we first look.
func (s *source) unreviewed(ctx context.Context, state State) ([]string, error) {
	if state.NamesChecked {
		return state.Unreviewed, nil
	}
	return s.unread(ctx, nil)
}

// reviewSchema reads the schema again while legacy is the master. If the mapping no longer
// accounts for it, the job is held up and not stopped, so that takedowns still arrive.
// It fails only if the columns that tell whether an archive is public cannot be read.
func (r *run) reviewSchema(ctx context.Context) error {
	cause, err := r.bindWhatFits(ctx)
	if err != nil {
		return err
	}
	if cause != "" {
		cause = "only changes to public archives, such as takedowns, are being carried, because " + cause
	}
	switch cause {
	case r.State.HeldUp:
	case "": // The archives that waited can be carried now.
		r.requestSweep("")
	default:
		r.adopter.log.Warn("the adoption is held up", "cause", cause)
	}
	r.State.HeldUp = cause
	return nil
}

// bindWhatFits gives the source a fresh layout, and says what that fails to cover, if anything.
func (r *run) bindWhatFits(ctx context.Context) (cause string, err error) {
	const restart = "`gaojian legacy start --mapping FILE` goes on with a new mapping"
	err = r.source.bind(ctx, mapping.Bind)
	if errors.Is(err, mapping.ErrUnfit) {
		cause = fmt.Sprintf("%v; %s", err, restart)
		err = r.source.bind(ctx, mapping.BindAccess)
		if errors.Is(err, mapping.ErrUnfit) {
			return "", refusal("SCHEMA_CHANGED", "nothing is being carried, not even takedowns, because %s", cause)
		}
		return cause, err
	} else if err != nil {
		return "", err
	}

	if r.State.Unreviewed, err = r.source.unreviewed(ctx, r.State); err != nil {
		return "", err
	}
	r.State.NamesChecked = true
	names, err := r.source.unread(ctx, r.State.Unreviewed)
	if err != nil || len(names) > 0 {
		return describeUnread(names) + ". " + restart, err
	}
	cascades, err := r.source.Cascades(ctx, r.source)
	if err != nil || len(cascades) > 0 {
		return fmt.Sprintf("what the foreign keys %v cascade is not logged; make them RESTRICT", cascades), err
	}
	return "", nil
}
