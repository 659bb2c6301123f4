package content_test

import (
	"testing"

	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/content"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestTheTableHasEveryStoredField(t *testing.T) {
	stored := new(storedpb.Content).ProtoReflect().Descriptor().Fields()
	for i := range stored.Len() {
		name := stored.Get(i).Name()
		testenv.Equal(t, string(name)+" is in the table", content.Named(name) != nil, name != "parts" && name != "cover") // The cover's file follows from cover_url.
	}
}

func TestEveryFieldPassesThroughEveryMessage(t *testing.T) {
	want := new(storedpb.Content)
	values := content.Of(want)
	for i, f := range content.Fields {
		switch {
		case f.IsText():
			values.SetText(f, f.Label)
		case f.Kind == content.Tags:
			values.SetTags(f, []string{f.Label})
		default:
			values.SetNumber(f, int32(i+1))
		}
	}
	for _, m := range []proto.Message{
		new(apiv1.SubmitArchiveRequest), new(apiv1.ArchiveChanges), new(apiv1.Archive), new(apiv1.PublicArchive),
		new(apiv1.Content), new(apiv1.ImportRow), new(topicv1.PublicArchive), new(topicv1.ProductionArchive),
	} {
		message := content.Copy(m, want).ProtoReflect()
		name := string(message.Descriptor().FullName())
		for _, f := range content.Fields {
			testenv.Equal(t, name+" has its "+string(f.Name), message.Has(message.Descriptor().Fields().ByName(f.Name)), true)
		}
		testenv.Equal(t, name+" gives them back", proto.Equal(content.Copy(new(storedpb.Content), m), want), true)
	}
}
