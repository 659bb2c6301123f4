package web_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestABookmarkedDateFilterFollowsTheZone(t *testing.T) {
	t.Parallel()
	s := start(t)
	// Two videos an hour for four days, so that a whole day fills more than a page.
	first := time.Date(2024, 9, 6, 0, 0, 0, 0, time.UTC)
	rows := make([]*apiv1.ImportRow, 4*48)
	for i := range rows {
		rows[i] = &apiv1.ImportRow{Aid: int64(1000 + i), Mid: 1, Title: fmt.Sprint("Video ", i), CreatedAt: timestamppb.New(first.Add(time.Duration(i) * 30 * time.Minute))}
	}
	_, err := s.Imports.ImportArchives(s.As(auth.Admin), &apiv1.ImportArchivesRequest{Rows: rows})
	testenv.OK(t, err)
	s.Verify() // The list has caught up afterwards.

	for _, want := range []struct {
		zone, day     string
		oldest, total int
	}{
		{"UTC", "2024-09-07", 48, 48},
		{"Asia/Shanghai", "2024-09-07", 32, 48},
		{"America/New_York", "2024-09-07", 56, 48},
		// Santiago's clocks skipped the first hour of 8 September.
		{"America/Santiago", "2024-09-07", 56, 48},
		{"America/Santiago", "2024-09-08", 104, 46},
	} {
		t.Run(want.zone+" "+want.day, func(t *testing.T) {
			v := site{s.Server, t}.signIn(creator(1))
			v.header.Set("Cookie", "gaojian_zone="+want.zone)
			v.get("/studio?page=2&from="+want.day+"&to="+want.day).
				is(http.StatusOK, fmt.Sprintf("31–%d of %[1]d", want.total), fmt.Sprintf(">Video %d<", want.oldest)).
				lacks(fmt.Sprintf(">Video %d<", want.oldest-1))
		})
	}
}
