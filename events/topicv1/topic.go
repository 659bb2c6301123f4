// Package topicv1 is the contract with other teams: the topics, their event
// types and payloads, the CloudEvents envelope, and their names on the broker.
//
// It only grows. `make lint` holds the payloads to baseline.binpb.
package topicv1

import (
	"slices"

	"google.golang.org/protobuf/proto"
)

// Topic is a kind of news with one audience.
type Topic string

// The topics.
const (
	PublicTopic     Topic = "archive.public.v1"
	ProductionTopic Topic = "archive.production.v1"
	CountsTopic     Topic = "archive.counts.v1"
	// InteractionsTopic runs the other way: services publish to it, and Gaojian reads it.
	InteractionsTopic Topic = "interactions.v1"
)

// HasHistory reports whether the topic tells of every change, and not only of each archive's latest.
func (t Topic) HasHistory() bool { return t == PublicTopic || t == ProductionTopic }

// Type is a CloudEvent's type.
type Type string

// The types of event.
const (
	TypeOpened  Type = "archive.opened"
	TypeUpdated Type = "archive.updated"
	TypeClosed  Type = "archive.closed"

	TypeSubmitted    Type = "archive.submitted"
	TypeImported     Type = "archive.imported"
	TypeEdited       Type = "archive.edited"
	TypeReviewed     Type = "archive.reviewed"
	TypeStateChanged Type = "archive.state_changed"
	TypeStepChanged  Type = "archive.step_changed"
	TypePurged       Type = "archive.purged"

	TypeCounted Type = "archive.counted"

	// TypeResync appears on every topic, but only on the broker. The feed refuses the cursor instead.
	TypeResync Type = "archive.resync"
)

// Description says what a topic carries.
type Description struct {
	Topic      Topic
	Summary    string
	Types      []Type
	Restricted bool // only for tokens that name it
}

// Catalog lists the topics that Gaojian publishes.
func Catalog() []Description {
	return []Description{
		{Topic: PublicTopic, Summary: "What viewers can see.", Types: []Type{TypeOpened, TypeUpdated, TypeClosed}},
		{
			Topic: ProductionTopic, Summary: "Every change, unapproved work included.", Restricted: true,
			Types: []Type{TypeSubmitted, TypeImported, TypeEdited, TypeReviewed, TypeStateChanged, TypeStepChanged, TypePurged},
		},
		{Topic: CountsTopic, Summary: "The latest totals of public archives.", Types: []Type{TypeCounted}},
	}
}

// Describe finds a topic in the catalog.
func (t Topic) Describe() (Description, bool) {
	for _, d := range Catalog() {
		if d.Topic == t {
			return d, true
		}
	}
	return Description{}, false
}

// OpenTo reports whether a subscriber whose token names the granted topics may read this one.
func (d Description) OpenTo(granted []string) bool {
	return !d.Restricted || slices.Contains(granted, string(d.Topic))
}

// NewData returns an empty payload for the type, or nil if this version does not know it.
func (t Type) NewData() proto.Message {
	switch t {
	case TypeOpened, TypeUpdated:
		return new(PublicArchive)
	case TypeClosed:
		return new(ClosedArchive)
	case TypeSubmitted, TypeImported, TypeEdited, TypeReviewed, TypeStateChanged, TypePurged:
		return new(ProductionArchive)
	case TypeStepChanged:
		return new(StepChange)
	case TypeCounted:
		return new(Counts)
	case TypeResync:
		return new(Resync)
	default:
		return nil
	}
}
