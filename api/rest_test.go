package api_test

import (
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	rpc "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/gaojian/gaojian/api"
	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

const draft = `{"title": "橘猫", "parts": [{"filename": "a.mp4"}]}`

func twoShards(c *server.Config) { c.Shards = 2 }

func start(t *testing.T) *servertest.Server {
	t.Helper()
	return servertest.Start(t, testenv.SQLite(t), twoShards)
}

func creatorToken(s *servertest.Server, mid idgen.MID) string {
	return s.Token(auth.Principal{Role: auth.Creator, MID: mid})
}

func decode[M proto.Message](t *testing.T, reply servertest.Reply, into M) M {
	t.Helper()
	if err := protojson.Unmarshal([]byte(reply.Body), into); err != nil || reply.Header.Get("Content-Type") != "application/json" {
		t.Fatalf("the reply is no %T (%v): %d %s", into, err, reply.Status, reply.Body)
	}
	return into
}

func errorOf(t *testing.T, reply servertest.Reply) error {
	t.Helper()
	return status.ErrorProto(decode(t, reply, new(rpc.Status)))
}

func changed(t *testing.T, reply servertest.Reply) *apiv1.Archive {
	t.Helper()
	return decode(t, reply, new(apiv1.ArchiveChange)).GetArchive()
}

func submit(t *testing.T, s *servertest.Server, token string, headers ...string) *apiv1.Archive {
	t.Helper()
	return changed(t, s.REST(token, "POST /v1/archives", draft, headers...))
}

func history(t *testing.T, s *servertest.Server, id string) []*apiv1.HistoryEvent {
	t.Helper()
	resp, err := s.Archives.ListHistory(s.As(auth.Admin), &apiv1.ListHistoryRequest{Id: id})
	testenv.OK(t, err)
	return resp.GetEvents()
}

// badFields returns the sorted names of an error's field violations.
func badFields(err error) string {
	var names []string
	for _, detail := range status.Convert(err).Details() {
		if bad, ok := detail.(*errdetails.BadRequest); ok {
			for _, violation := range bad.GetFieldViolations() {
				names = append(names, violation.GetField())
			}
		}
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func TestRESTRefusals(t *testing.T) {
	t.Parallel()
	s := start(t)
	owner, reviewer := creatorToken(s, 7), s.Token(auth.Principal{Role: auth.Reviewer})
	bvid := submit(t, s, owner).GetBvid()
	const invalid, malformed = "INVALID_FIELD", "MALFORMED_REQUEST"

	for _, c := range []struct {
		token, request, body string
		status               int
		reason, fields       string
	}{
		{"", "GET /v1/archives/ID", "", 401, "TOKEN_MISSING", ""},
		{"junk", "GET /v1/archives/ID", "", 401, "TOKEN_MALFORMED", ""},
		{"", "POST /v1/archives", `{"titel": 1}`, 401, "TOKEN_MISSING", ""},
		{"", "GET /v1/archives/ID?typo=1", "", 401, "TOKEN_MISSING", ""},
		{reviewer, "POST /v1/archives", `{`, 403, "ROLE_NOT_ALLOWED", ""},
		{owner, "GET /v1/archives/1", "", 404, "ARCHIVE_NOT_FOUND", ""},
		{"", "GET /v1/public/archives/ID", "", 404, "ARCHIVE_NOT_FOUND", ""},
		{owner, "PATCH /v1/archives/ID?expected_revision=2", `{"title": "b"}`, 409, "STALE_REVISION", ""},
		{owner, "PATCH /v1/archives/ID?expected_revision=0", `{"title": "b"}`, 409, "STALE_REVISION", ""},
		{reviewer, "POST /v1/archives/ID:review", `{"revision": 2, "verdict": "VERDICT_APPROVE"}`, 409, "STALE_REVISION", ""},
		{owner, "POST /v1/archives/ID:discardEdit", "", 400, "NO_LIVE_REVISION", ""},
		{owner, "POST /v1/archives", `{"title": "` + strings.Repeat("a", api.MaxBody) + `"}`, 413, "BODY_TOO_LARGE", ""},

		{owner, "POST /v1/archives", `{"title": " ", "cover_url": "javascript:x", "parts": [{}]}`, 400, invalid, "cover_url parts[0].filename title"},
		{owner, "POST /v1/archives?dry=1", `{"titel": "a", "aid": "5", "state": "STATE_OPEN", "parts": [{"filename": "a"}]}`, 400, invalid, "aid dry state titel title"},
		{owner, "POST /v1/archives", `{"title": "a", "copyright": "mine", "tags": ["a", ""], "parts": [{"filename": "a"}]}`, 400, invalid, "copyright tags[1]"},
		{owner, "POST /v1/archives", `{"title": "a", "parts": [{"filename": "a"}, {"file": "b"}]}`, 400, invalid, "parts[1].file parts[1].filename"},
		{owner, "POST /v1/archives", " \n{\"title\": \"橘猫橘猫橘猫\",\r\n\"source\": \"橘猫橘猫\", \"tags\": [\"a\", 2]}", 400, invalid, "tags[1]"},
		{owner, "POST /v1/archives", `{"parts": [{}, {"durationSeconds": 1.5}]}`, 400, invalid, "parts[1].durationSeconds"},
		{owner, "POST /v1/archives", `{"parts": [{}, {}, 3]}`, 400, invalid, "parts[2]"},
		{owner, "POST /v1/archives", `{"tags": {"a": 1}}`, 400, invalid, "tags"},
		{owner, "POST /v1/archives", `{"title": ["a"]}`, 400, invalid, "title"},
		{owner, "POST /v1/archives", `{"category_id": 1, "categoryId": 2}`, 400, malformed, ""},
		{owner, "DELETE /v1/archives/ID", `{"request_id": 5}`, 400, invalid, "request_id"},
		{owner, "PATCH /v1/archives/ID", `{"mid": 8, "counts": {"view": 9}, "liveRevision": 1, "cover_url": "x"}`, 400, invalid, "counts cover_url liveRevision mid"},
		{owner, "PATCH /v1/archives/ID", `{"title": "b", "expected_revision": 9}`, 400, invalid, "expected_revision"},
		{owner, "PATCH /v1/archives/ID?update_mask=state", `{"title": "b"}`, 400, invalid, "state"},
		{owner, "PATCH /v1/archives/ID?title=b", `{"title": "b"}`, 400, invalid, "title"},
		{owner, "PATCH /v1/archives/ID", `{}`, 400, invalid, "update_mask"},
		{owner, "PATCH /v1/archives/ID", `{"visibility": null}`, 400, invalid, "visibility"},
		{owner, "POST /v1/archives?visibility=VISIBILITY_PRIVATE", draft, 400, invalid, "visibility"},
		{owner, "POST /v1/archives?request_id=a", `{"request_id": "b", "title": "a", "parts": [{"filename": "a"}]}`, 400, invalid, "request_id"},
		{owner, "DELETE /v1/archives/ID?request_id=a", `{"request_id": "b"}`, 400, invalid, "request_id"},
		{owner, "DELETE /v1/archives/ID?request_id=%ff", "", 400, invalid, "request_id"},
		{owner, "DELETE /v1/archives/ID", `{"expected_revision": 9}`, 400, invalid, "expected_revision"},
		{owner, "DELETE /v1/archives/ID?id=5", "", 400, invalid, "id"},
		{reviewer, "POST /v1/archives/ID:lock", `{"id": "5"}`, 400, invalid, "id"},
		{owner, "GET /v1/creators/7/archives", `{"tab": "TAB_TRASH"}`, 400, invalid, "tab"},
		{owner, "GET /v1/creators/7/archives?tabs=1&tab=open&page_size=x&query=a&query=b", "", 400, invalid, "page_size query tab tabs"},
		{owner, "GET /v1/creators/7/archives?order_by=title&page_size=-1&consistency_token=x", "", 400, invalid, "consistency_token order_by page_size"},

		{owner, "PATCH /v1/archives/ID", `{"publish_at": "tomorrow"}`, 400, invalid, "publish_at"},
		{owner, "PATCH /v1/archives/ID", `{"category_id": 2147483648}`, 400, invalid, "category_id"},
		{owner, "PATCH /v1/archives/ID", `{"publish_at": "2030-02-30T00:00:00Z"}`, 400, invalid, "publish_at"},
		{owner, "PATCH /v1/archives/ID", `{"category_id": 1e999}`, 400, invalid, "category_id"},
		{owner, "PATCH /v1/archives/ID", `{"publish_at": "0001-01-01T00:00:00Z"}`, 400, invalid, "publish_at"},
		{owner, "PATCH /v1/archives/ID", "{\"title\": \"\xff\"}", 400, invalid, "title"},
		{owner, "GET /v1/creators/9223372036854775808/archives?created_after=2030-01-02", "", 400, invalid, "created_after mid"},

		{owner, "POST /v1/archives", `{"title": "a"`, 400, malformed, ""},
		{owner, "POST /v1/archives", draft + draft, 400, malformed, ""},
		{owner, "POST /v1/archives", "[" + draft + "]", 400, malformed, ""},
		{owner, "PATCH /v1/archives/ID", `{"title": "a", "title": "b"}`, 400, malformed, ""},
		{owner, "PATCH /v1/archives/ID", strings.Repeat(`{"parts":`, 100_000), 400, malformed, ""},
		{owner, "GET /v1/creators/7/archives?query=100%", "", 400, malformed, ""},

		{owner, "GET /v1/archives/%ff", "", 400, invalid, "id"},
		{owner, "GET /v1/nothing", "", 404, "NO_SUCH_ROUTE", ""},
		{owner, "PUT /v1/archives/ID", draft, 405, "NO_SUCH_ROUTE", ""},
	} {
		t.Run(fmt.Sprintf("%s %.40s", c.request, c.body), func(t *testing.T) {
			// With Expect, an early refusal does not race with the upload.
			reply := s.REST(c.token, strings.Replace(c.request, "ID", bvid, 1), c.body, "Expect: 100-continue")
			err := errorOf(t, reply)
			if reply.Status != c.status || client.Reason(err) != c.reason || badFields(err) != c.fields {
				t.Errorf("got %d %s [%s], want %d %s [%s]: %v", reply.Status, client.Reason(err), badFields(err), c.status, c.reason, c.fields, err)
			}
			testenv.Equal(t, "a challenge", reply.Header.Get("WWW-Authenticate") == "Bearer", c.status == http.StatusUnauthorized)
		})
	}

	for _, id := range []string{"0", "-1", "2251799813685248", "99999999999999999999", "BV1", "%3F", "%25", "a%2Fb", "%00", "1%20OR%201", "%E7%8C%AB", bvid + ":nothing", ""} {
		for _, request := range []string{"GET /v1/archives/", "DELETE /v1/archives/", "GET /v1/public/archives/"} {
			if reply := s.REST(owner, request+id, ""); reply.Status/100 != 4 || client.Reason(errorOf(t, reply)) == "" {
				t.Errorf("%s%s: %d %s", request, id, reply.Status, reply.Body)
			}
		}
	}
	testenv.Equal(t, "a negative version", s.REST(owner, "GET /v1/archives/"+bvid+"?version=-1", "").Status/100, 4)
	testenv.Equal(t, "events after all those refusals", len(history(t, s, bvid)), 1)
}

func TestARefusalIsSmallWhateverTheRequest(t *testing.T) {
	t.Parallel()
	s := start(t)
	var many strings.Builder
	for i := range 50_000 {
		fmt.Fprintf(&many, `"f%d": 1, `, i)
	}
	long := strings.Repeat("a", 1<<20)
	for _, body := range []string{"{" + many.String() + `"title": "a"}`, `{"` + long + `": 1}`, `{"tags": [` + strings.Repeat("1,", 100_000) + `1]}`} {
		if reply := s.REST(creatorToken(s, 7), "POST /v1/archives", body); reply.Status != http.StatusBadRequest || len(reply.Body) > 32<<10 {
			t.Errorf("%.20s: status %d, with %d bytes", body, reply.Status, len(reply.Body))
		}
	}
}

func TestAnOversizedBodyOfUnknownLengthIsRefused(t *testing.T) {
	t.Parallel()
	s := start(t)
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, s.Address.URL()+"/v1/archives", io.MultiReader(strings.NewReader(strings.Repeat(" ", api.MaxBody+1))))
	testenv.OK(t, err)
	resp, err := http.DefaultClient.Do(req)
	testenv.OK(t, err)
	defer resp.Body.Close()
	testenv.Equal(t, "the status", resp.StatusCode, http.StatusRequestEntityTooLarge)

	_, err = s.Archives.SubmitArchive(s.Creator(7), &apiv1.SubmitArchiveRequest{Title: strings.Repeat("a", api.MaxBody)})
	testenv.Equal(t, "gRPC's code", status.Code(err), codes.ResourceExhausted)
}

func TestTimestampsThatOnlyGRPCCanSpellAreRefused(t *testing.T) {
	t.Parallel()
	s := start(t)
	for _, at := range []*timestamppb.Timestamp{{Seconds: math.MaxInt64}, {Seconds: math.MinInt64}, {Seconds: 1 << 58}, {Seconds: 1 << 31, Nanos: -1}} {
		_, err := s.Archives.SubmitArchive(s.Creator(7), &apiv1.SubmitArchiveRequest{Title: "a", Parts: []*apiv1.PartInput{{Filename: "a"}}, PublishAt: at})
		testenv.Equal(t, fmt.Sprint("the bad fields with ", at), badFields(err), "publish_at")
	}
}

func TestARetryCountsOnceHoweverItIsSpelled(t *testing.T) {
	t.Parallel()
	s := start(t)
	owner := creatorToken(s, 7)
	first := changed(t, s.REST(owner, "POST /v1/archives?request_id=s", draft))
	again := changed(t, s.REST(owner, "POST /v1/archives", `{"requestId": "s", `+draft[1:]))
	testenv.Equal(t, "the retry's aid", again.GetAid(), first.GetAid())
	byGRPC, err := s.Archives.SubmitArchive(s.Creator(7), &apiv1.SubmitArchiveRequest{RequestId: "s", Title: "橘猫", Parts: []*apiv1.PartInput{{Filename: "a.mp4"}}})
	testenv.OK(t, err)
	testenv.Equal(t, "the aid over gRPC", byGRPC.GetArchive().GetAid(), first.GetAid())
	if another := changed(t, s.REST(creatorToken(s, 8), "POST /v1/archives?request_id=s", draft)); another.GetAid() == first.GetAid() {
		t.Error("two creators share a request id")
	}
	testenv.Equal(t, "the id with another body", client.Reason(errorOf(t, s.REST(owner, "POST /v1/archives?request_id=s", strings.Replace(draft, "橘", "黑", 1)))), "REQUEST_ID_REUSED")

	aid, bvid := fmt.Sprint("/v1/archives/", first.GetAid()), "/v1/archives/"+first.GetBvid()
	for _, step := range []struct {
		request, body string
		version       int64
	}{
		{"PATCH " + aid + "?request_id=e&expected_revision=1", `{"title": "b", "tags": ["c"]}`, 2},
		{"PATCH " + bvid + "?expected_revision=1", `{"tags": ["c"], "request_id": "e", "title": "b"}`, 2},
		{"DELETE " + aid + "?request_id=d", "", 3},
		{"POST " + aid + ":restore?request_id=r", "", 4},
		{"DELETE " + bvid, `{"request_id": "d"}`, 3},
	} {
		testenv.Equal(t, step.request+": the version", changed(t, s.REST(owner, step.request, step.body)).GetVersion(), step.version)
	}
	testenv.Equal(t, "events", len(history(t, s, first.GetBvid())), 4)
}

func TestJSONIsSpelledAsTheContractSays(t *testing.T) {
	t.Parallel()
	s := start(t)
	owner := creatorToken(s, math.MaxInt64)
	reply := s.REST(owner, "POST /v1/archives", `{"title": "100% <b>?", "categoryId": "3", "parts": [{"filename": "a"}]}`, "Content-Type: application/x-www-form-urlencoded")
	for _, want := range []string{`"mid":"9223372036854775807"`, `"category_id":3`, `"state":"STATE_IN_REVIEW"`, `"live_revision":0`, `"consistency_token":"`} {
		if !strings.Contains(strings.ReplaceAll(reply.Body, " ", ""), want) {
			t.Errorf("the reply lacks %s: %s", want, reply.Body)
		}
	}
	list := "GET /v1/creators/9223372036854775807/archives?page_size=2147483647&consistency_token=" + decode(t, reply, new(apiv1.ArchiveChange)).GetConsistencyToken()
	for query, want := range map[string]int32{"0%25": 1, "%3F+%3CB%3E": 1, "1%25b": 0, "_": 0} {
		testenv.Equal(t, "matches of "+query, decode(t, s.REST(owner, list+"&query="+query, ""), new(apiv1.ListArchivesResponse)).GetTotalSize(), want)
	}
}

func TestOnlyAGatewayActsForACreator(t *testing.T) {
	t.Parallel()
	s := start(t)
	gateway := s.Token(auth.Principal{Role: auth.Gateway, Channel: "web"})
	made := submit(t, s, gateway, "Gaojian-Mid: 7", "Grpc-Metadata-Gaojian-Mid: 8")
	testenv.Equal(t, "the owner", made.GetMid(), 7)
	testenv.Equal(t, "the channel", made.GetChannel(), "web")
	testenv.Equal(t, "the actor", history(t, s, made.GetBvid())[0].GetActor(), "creator:7 via gateway:web")

	for want, reply := range map[string]servertest.Reply{
		"MID_REQUIRED":  s.REST(gateway, "POST /v1/archives", draft, "Grpc-Metadata-Gaojian-Mid: 7"),
		"INVALID_MID":   s.REST(gateway, "POST /v1/archives", draft, "Gaojian-Mid: 7", "Gaojian-Mid: 8"),
		"NOT_A_GATEWAY": s.REST(creatorToken(s, 8), "POST /v1/archives", draft, "Gaojian-Mid: 7"),
		"TOKEN_MISSING": s.REST("", "POST /v1/archives", draft, "Grpc-Metadata-Authorization: Bearer "+creatorToken(s, 7)),
	} {
		testenv.Equal(t, "the reason", client.Reason(errorOf(t, reply)), want)
	}
}

func TestTheLiveRevisionCanBeRead(t *testing.T) {
	t.Parallel()
	s := start(t)
	owner := creatorToken(s, 7)
	first := submit(t, s, owner)
	path := "/v1/archives/" + first.GetBvid()
	testenv.Equal(t, "the reason", client.Reason(errorOf(t, s.REST(owner, "GET "+path+"?live=true", ""))), "NO_LIVE_REVISION")
	changed(t, s.REST(s.Token(auth.Principal{Role: auth.Reviewer}), "POST "+path+":review", `{"revision": 1, "verdict": "VERDICT_APPROVE"}`))
	for range 2 {
		live := decode(t, s.REST(owner, "GET "+path+"?live=true", ""), new(apiv1.Archive))
		testenv.Equal(t, "the title", live.GetTitle(), first.GetTitle())
		testenv.Equal(t, "the revision", live.GetRevision(), 1)
		changed(t, s.REST(owner, "PATCH "+path, `{"title": "Not yet approved"}`))
	}
}
