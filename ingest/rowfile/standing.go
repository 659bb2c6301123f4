package rowfile

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

// standingFields are what an export says beside an archive's state.
var standingFields = []*field{
	{"other_states", kindValue, "", into(parseStates, func(d *draft) *[]apiv1.State { return &d.row.OtherStates })},
	{"live_content", kindObject, "", into(parseContent, func(d *draft) **apiv1.Content { return &d.row.LiveContent })},
	{"lock_reason", kindText, "", into(verbatim, func(d *draft) *string { return &d.row.LockReason })},
	{"reject_reason", kindText, "", into(verbatim, func(d *draft) *string { return &d.row.RejectReason })},
	{"deleted_by_staff", kindValue, "", into(parseAnswer, func(d *draft) **bool { return &d.row.DeletedByStaff })},
}

func parseStates(text string) (list []apiv1.State, err error) {
	for word := range strings.SplitSeq(text, "|") {
		state, err := states.parse(strings.TrimSpace(word))
		if err != nil {
			return nil, errors.New("is not a list of states, such as locked|rejected")
		}
		list = append(list, state)
	}
	return list, nil
}

func parseContent(text string) (*apiv1.Content, error) {
	content := new(apiv1.Content)
	if err := protojson.Unmarshal([]byte(text), content); err != nil {
		return nil, fmt.Errorf("is not a revision as an export writes it: %s", excerpt(err.Error()))
	}
	return content, nil
}

func parseAnswer(text string) (*bool, error) {
	yes, ok := answers[strings.ToLower(text)]
	if !ok {
		return nil, errors.New("is neither true nor false")
	}
	return &yes, nil
}

// settleStanding keeps the standing fields only beside the state that the file gave with them.
// Otherwise --set state=rejected would leave an approved revision in view.
func (d *draft) settleStanding(cells []cell) {
	firstStanding := len(fields) - len(standingFields)
	if d.given>>firstStanding == 0 {
		return
	}
	row := d.row
	stateless := row.GetState() == apiv1.State_STATE_UNSPECIFIED || d.isSet("state")
	// An open archive keeps no reason and no remover, so a row that gives one may be hidden after all.
	contradicted := row.GetState() == apiv1.State_STATE_OPEN && (row.GetLockReason() != "" || row.GetRejectReason() != "" || row.GetDeletedByStaff())
	if stateless || contradicted {
		for _, c := range cells {
			standing := slices.ContainsFunc(c.column.fields, func(i int) bool { return fields[i].standing() })
			if standing && !c.column.unread && c.text != "" {
				d.markUnread(c.column)
			}
		}
	}
	if stateless {
		row.OtherStates, row.LiveContent, row.LockReason, row.RejectReason, row.DeletedByStaff = nil, nil, "", "", nil
	}
	// Parts are most of a large archive, and two copies might not fit in a request.
	same := func(a, b *apiv1.Part) bool { return proto.Equal(a, b) }
	if live := row.GetLiveContent(); len(live.GetParts()) > 0 && slices.EqualFunc(live.GetParts(), row.GetParts(), same) {
		live.Parts, row.LiveSharesParts = nil, true
	}
}
