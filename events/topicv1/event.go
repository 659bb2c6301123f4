package topicv1

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// What every event says of its own format.
const (
	SpecVersion     = "1.0"
	DataContentType = "application/json"
	// ContentType is that of a whole event, in CloudEvents' structured mode.
	ContentType = "application/cloudevents+json"
)

// Attributes is a CloudEvent without its data.
type Attributes struct {
	// ID is the same each time that the event is delivered, by whatever way.
	ID      string    `json:"id"`
	Source  string    `json:"source"`
	Type    Type      `json:"type"`
	Subject string    `json:"subject,omitempty"` // the aid
	Time    time.Time `json:"time"`
	// Partition holds all of the archive's events, in order.
	Partition int `json:"partition"`
	// TraceParent is the W3C trace context of the call that caused the event.
	TraceParent string `json:"traceparent,omitempty"`
	// DataRef stands in for data that is too large for the broker. It is the path on Gaojian's API that serves the data.
	DataRef string `json:"dataref,omitempty"`
}

// Event is a CloudEvent.
type Event struct {
	Attributes
	Data proto.Message // as Type.NewData makes it
}

// Source returns the source attribute of the topic's events.
func (t Topic) Source() string { return "/gaojian/" + string(t) }

type envelope struct {
	SpecVersion string `json:"specversion"`
	Attributes
	DataContentType string          `json:"datacontenttype"`
	Data            json.RawMessage `json:"data,omitempty"`
}

// AppendData appends the event's data as JSON, spelled as the REST API spells it.
func (e Event) AppendData(to []byte) ([]byte, error) {
	return protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}.MarshalAppend(to, e.Data)
}

// Encode returns the event in CloudEvents' JSON format.
func (e Event) Encode() ([]byte, error) {
	text, err := json.Marshal(envelope{SpecVersion: SpecVersion, Attributes: e.Attributes, DataContentType: DataContentType})
	if err != nil || e.Data == nil {
		return text, err
	}
	// Spliced in, since encoding/json would scan the data again and swell each < and & sixfold.
	text = append(append(make([]byte, 0, 1024), text[:len(text)-1]...), `,"data":`...)
	text, err = e.AppendData(text)
	return append(text, '}'), err
}

// ErrDataRef is Decode's error for an event that has a DataRef in place of its data. The attributes come with it.
var ErrDataRef = errors.New("exceeds the broker's max_payload")

// Decode reads an event in CloudEvents' JSON format. It ignores fields that it
// does not know, and leaves Data nil for a type that it does not know.
func Decode(text []byte) (Event, error) {
	var in envelope
	if err := json.Unmarshal(text, &in); err != nil {
		return Event{}, fmt.Errorf("decode a CloudEvent: %w", err)
	}
	event := Event{Attributes: in.Attributes, Data: in.Type.NewData()}
	switch {
	case in.SpecVersion != SpecVersion || in.ID == "" || in.Type == "":
		return Event{}, errors.New("decode a CloudEvent: it needs specversion 1.0, an id and a type")
	case in.DataRef != "":
		return Event{Attributes: in.Attributes}, fmt.Errorf("event %s %w; read it at %s", in.ID, ErrDataRef, in.DataRef)
	case event.Data == nil:
		return event, nil
	}
	if err := (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(in.Data, event.Data); err != nil {
		return Event{}, fmt.Errorf("decode the data of event %s: %w", in.ID, err)
	}
	return event, nil
}
