package web_test

import (
	"fmt"
	"net/http"
	"regexp"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/testenv"
)

// fillFourDays imports two videos an hour from 6 September 2024, so that a whole day fills more than a page. Video 0 has the aid 1000.
func (s site) fillFourDays() {
	s.t.Helper()
	first := time.Date(2024, 9, 6, 0, 0, 0, 0, time.UTC)
	rows := make([]*apiv1.ImportRow, 4*48)
	for i := range rows {
		rows[i] = &apiv1.ImportRow{Aid: int64(1000 + i), Mid: 1, Title: fmt.Sprint("Video ", i), CreatedAt: timestamppb.New(first.Add(time.Duration(i) * 30 * time.Minute))}
	}
	_, err := s.Imports.ImportArchives(s.As(auth.Admin), &apiv1.ImportArchivesRequest{Rows: rows})
	testenv.OK(s.t, err)
	s.Verify() // The list has caught up afterwards.
}

func TestABookmarkedDateFilterFollowsTheZone(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.fillFourDays()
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

// The first page after a journey is drawn in the old zone, and its script then tells the server of the new one.
func TestAllThatMatchKeepsTheZoneOfItsPage(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.fillFourDays()
	const bookmark = "/studio?from=2024-09-07&to=2024-09-07"
	v := s.signIn(creator(1))
	v.header.Set("Cookie", "gaojian_zone=America/New_York")
	shown := v.get(bookmark).is(http.StatusOK, ">Video 103<")
	all := regexp.MustCompile(`name="all" value="([^"]*)"`).FindStringSubmatch(shown.body)[1]

	v.header.Set("Cookie", "gaojian_zone=Asia/Shanghai")
	v.post(bookmark, shown.fields("action", "delete", "all", all)).is(http.StatusOK, "Moved to the trash: 48.")
	testenv.Equal(t, "a video of the list is in the trash", s.archive("1103").GetDeletedAt() != nil, true)
	testenv.Equal(t, "a video of the day before is in the trash", s.archive("1055").GetDeletedAt() != nil, false)
}
