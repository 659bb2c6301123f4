package web

import (
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
)

const (
	writtenLife  = 10 * time.Minute
	writtenBytes = 1200 // of consistency tokens, which then fit a cookie even when escaped
)

// remember keeps a write's consistency token in the browser, so that its lists include the write.
func (v *visit) remember(token string) {
	v.written = append(v.written, strings.Fields(token)...)
	for len(v.written) > 1 && len(strings.Join(v.written, " ")) > writtenBytes {
		v.written = v.written[1:]
	}
	v.setCookie(writtenCookie, strings.Join(v.written, " "), writtenLife)
}

// listWritten lists with what this browser has written. If that cannot be had, an older list is better than none.
func (s *site) listWritten(v *visit, req *apiv1.ListArchivesRequest) (found *apiv1.ListArchivesResponse, behind bool, err error) {
	req.ConsistencyToken = v.written
	found, err = s.lists.ListArchives(v.ctx, req)
	if err == nil || len(req.GetConsistencyToken()) == 0 {
		return found, false, err
	}
	behind = client.Reason(err) == "LIST_BEHIND"
	req.ConsistencyToken = nil
	unusable := status.Code(err) == codes.InvalidArgument || status.Code(err) == codes.FailedPrecondition
	if found, err = s.lists.ListArchives(v.ctx, req); err == nil && unusable {
		v.dropCookie(writtenCookie)
	}
	return found, behind, err
}
