package timings_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/testenv"
)

func (w *world) calls() (rows []row) {
	type request = proto.Message
	fixed := func(req request) func() request { return func() request { return req } }
	id, service := w.long.GetBvid(), auth.Principal{Role: auth.Service}
	for _, call := range []struct {
		note string
		as   auth.Principal
		next func() request
	}{
		{"", creator, fixed(&apiv1.GetArchiveRequest{Id: id})},
		{" at a version", creator, fixed(&apiv1.GetArchiveRequest{Id: id, Version: w.first})},
		{"", creator, fixed(&apiv1.ListHistoryRequest{Id: id})},
		{"", creator, fixed(&apiv1.GetTimelineRequest{Id: id})},
		{"", creator, fixed(&apiv1.ListArchivesRequest{Mid: mid, PageSize: int32(w.batch)})},
		{" by views", creator, fixed(&apiv1.ListArchivesRequest{Mid: mid, OrderBy: "view desc"})},
		{" search", creator, func() request { return &apiv1.ListArchivesRequest{Mid: mid, Query: text(1)} }},
		{"", service, fixed(&apiv1.GetPublicArchiveRequest{Id: id})},
		{"", service, func() request { return &apiv1.BatchGetPublicArchivesRequest{Ids: w.some()} }},
		{"", auth.Principal{Role: auth.Player}, fixed(&apiv1.ResolvePartsRequest{Id: id})},
		{"", auth.Principal{Role: auth.Subscriber}, fixed(&apiv1.ListEventsRequest{Topic: "archive.public.v1", PageSize: int32(10 * w.batch)})},
		{"", admin, fixed(new(apiv1.ListReviewsRequest))},
		{"", admin, fixed(new(apiv1.ListStuckRequest))},
		{"", admin, fixed(new(apiv1.ListFailedRequest))},
		{"", admin, fixed(new(apiv1.ListSlowestRequest))},
		{"", admin, fixed(new(apiv1.GetBacklogRequest))},
		{"", admin, fixed(new(apiv1.GetStatisticsRequest))},
		{"", creator, func() request { return w.submission() }},
		{"", creator, func() request {
			return &apiv1.EditArchiveRequest{Id: id, Changes: &apiv1.ArchiveChanges{Title: text(6)}}
		}},
		{" of a draft", creator, func() request {
			return &apiv1.EditArchiveRequest{Id: w.saveDraft().GetBvid(), Changes: &apiv1.ArchiveChanges{Title: text(6)}}
		}},
		{"", creator, func() request { return &apiv1.SubmitDraftRequest{Id: w.saveDraft().GetBvid()} }},
		{"", creator, func() request { return &apiv1.DiscardEditRequest{Id: w.edit(w.long).GetBvid()} }},
		{"", admin, func() request {
			return &apiv1.ReviewArchiveRequest{Id: id, Revision: w.edit(w.long).GetRevision(), Verdict: apiv1.Verdict_VERDICT_APPROVE}
		}},
		{"", admin, func() request { return &apiv1.LockArchiveRequest{Id: w.submit().GetBvid(), Reason: text(5)} }},
		{"", admin, func() request { return &apiv1.UnlockArchiveRequest{Id: w.locked()} }},
		{"", creator, func() request { return &apiv1.DeleteArchiveRequest{Id: w.submit().GetBvid()} }},
		{"", creator, func() request { return &apiv1.RestoreArchiveRequest{Id: w.trashed()} }},
		{"", creator, func() request { return &apiv1.PurgeArchiveRequest{Id: w.trashed()} }},
		{"", creator, func() request { return &apiv1.BatchEditArchivesRequest{Ids: w.some(), AddTags: []string{text(1)}} }},
		{"", creator, func() request {
			ids := w.spare()
			_, err := apiv1.NewBulkServiceClient(w.Conn).BatchDeleteArchives(w.owner, &apiv1.BatchDeleteArchivesRequest{Ids: ids})
			testenv.OK(w.b, err)
			return &apiv1.BatchRestoreArchivesRequest{Ids: ids}
		}},
		{"", creator, func() request { return &apiv1.BatchDeleteArchivesRequest{Ids: w.spare()} }},
		{"", service, func() request {
			req := &apiv1.RecordInteractionsRequest{BatchId: text(4)}
			for _, id := range w.imported[:10*w.batch] {
				aid, _ := strconv.ParseInt(id, 10, 64)
				req.Interactions = append(req.Interactions, &apiv1.Interaction{Aid: aid, Kind: apiv1.Kind_KIND_VIEW, Delta: new(int64(1))})
			}
			return req
		}},
		{"", admin, func() request { return &apiv1.ImportArchivesRequest{Rows: w.rows(10*w.batch, mid+1)} }},
	} {
		rows = append(rows, w.bothWays(call.note, w.Token(call.as), call.next)...)
	}
	return rows
}

func (w *world) bothWays(note, token string, next func() proto.Message) []row {
	method := methodTaking(next())
	replyType, err := protoregistry.GlobalTypes.FindMessageByName(method.Output().FullName())
	testenv.OK(w.b, err)
	ctx, name := client.WithToken(w.b.Context(), token), string(method.Name())
	return []row{
		{"gRPC " + name + note, func() func() {
			req := next()
			return func() {
				testenv.OK(w.b, w.Conn.Invoke(ctx, fmt.Sprintf("/%s/%s", method.Parent().FullName(), name), req, replyType.New().Interface()))
			}
		}},
		{"REST " + name + note, func() func() {
			req := w.restRequest(method, next())
			req.Header.Set("Authorization", "Bearer "+token)
			return func() { w.send(req, http.StatusOK) }
		}},
	}
}

func methodTaking(req proto.Message) protoreflect.MethodDescriptor {
	input := req.ProtoReflect().Descriptor()
	return input.ParentFile().Services().Get(0).Methods().ByName(protoreflect.Name(strings.TrimSuffix(string(input.Name()), "Request")))
}

// restRequest puts a request's fields where its route wants them.
func (w *world) restRequest(method protoreflect.MethodDescriptor, req proto.Message) *http.Request {
	route := proto.GetExtension(method.Options(), annotations.E_Http).(*annotations.HttpRule)
	verb, path := http.MethodGet, route.GetGet()
	for name, pattern := range map[string]string{http.MethodPost: route.GetPost(), http.MethodPatch: route.GetPatch(), http.MethodDelete: route.GetDelete()} {
		if pattern != "" {
			verb, path = name, pattern
		}
	}
	body, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(req)
	var fields map[string]json.RawMessage
	testenv.OK(w.b, cmp.Or(err, json.Unmarshal(body, &fields)))
	query := url.Values{}
	for name, value := range fields {
		plain := strings.NewReplacer(`"`, "", "[", "", "]", "", ", ", ",").Replace(string(value))
		if strings.Contains(path, "{"+name+"}") {
			path = strings.Replace(path, "{"+name+"}", plain, 1)
		} else if route.GetBody() == "" {
			query.Set(name, plain)
		}
	}
	if route.GetBody() != "*" {
		body = fields[route.GetBody()]
	}
	return w.request(verb, path+"?"+query.Encode(), string(body))
}

func (w *world) request(verb, path, body string) *http.Request {
	req, err := http.NewRequestWithContext(w.b.Context(), verb, w.Address.URL()+path, strings.NewReader(body))
	testenv.OK(w.b, err)
	return req
}

func (w *world) send(req *http.Request, want int) {
	resp, err := http.DefaultTransport.RoundTrip(req)
	testenv.OK(w.b, err)
	defer resp.Body.Close()
	if resp.StatusCode != want {
		body, _ := io.ReadAll(resp.Body)
		w.b.Fatalf("%s %s: %s\n%.3000s", req.Method, req.URL.Path, resp.Status, body)
	}
	_, err = io.Copy(io.Discard, resp.Body)
	testenv.OK(w.b, err)
}
