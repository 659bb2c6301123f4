package topicv1

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Headers of messages on the broker, and the metadata of its streams.
const (
	ContentTypeHeader = "content-type"
	TraceHeader       = "traceparent"
	TypeHeader        = "Gaojian-Type"  // the event's type, so that a filter need not parse it
	IDHeader          = "Gaojian-Id"    // the event's id
	AIDHeader         = "Gaojian-Aid"   // the event's subject; those with the same one must be handled in order
	ErrorHeader       = "Gaojian-Error" // why a message was parked
	// A replayed event was its archive's latest up to the sequence in CurrentThroughHeader, in its
	// topic's stream. Any later one is on the partition's subject that ends in KeyHeader.
	CurrentThroughHeader = "Gaojian-Current-Through"
	KeyHeader            = "Gaojian-Key"
	// PartitionsKey, in a stream's metadata, is its number of partitions.
	PartitionsKey = "gaojian.partitions"
	// RetentionKey, in a stream's metadata, is how long it keeps events, such as "168h0m0s".
	RetentionKey = "gaojian.retention"
	// EarlierGroupsKey, in a stream's metadata, has the Fingerprint of each group that read its topic before it was made.
	EarlierGroupsKey = "gaojian.earlier_groups"
	// TruncatedKey, in a stream's metadata, is since when it has lacked the first events of its topic.
	TruncatedKey = "gaojian.truncated"
	// RestartedKey, in a consumer's metadata, is when it was made in place of one that the broker had lost.
	RestartedKey = "gaojian.restarted"
)

// ResyncKey ends the subject of a partition's TypeResync events.
const ResyncKey = "resync"

// Never is the time until which a consumer is paused once the broker has dropped events that it had not read.
var Never = time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)

// Expired reports whether a consumer's pause_until says that it fell behind the retention.
func Expired(pauseUntil *time.Time) bool { return pauseUntil != nil && pauseUntil.Equal(Never) }

// RetentionOf reads RetentionKey in a stream's metadata. It is zero for a topic with no history.
func RetentionOf(metadata map[string]string) time.Duration {
	kept, _ := time.ParseDuration(metadata[RetentionKey])
	return kept
}

// Namespace begins every subject and stream name, so that deployments can share
// a broker. The zero value means "gaojian".
type Namespace string

var (
	namespaceSyntax = regexp.MustCompile(`^[a-z0-9-]{0,32}$`)
	groupSyntax     = regexp.MustCompile(`^[\w%-]+(\+[\w-]+)?$`)
	notInGroup      = regexp.MustCompile(`[^\w-]`)
)

// Validate reports a namespace that the broker cannot hold.
func (n Namespace) Validate() error {
	if !namespaceSyntax.MatchString(string(n)) {
		return fmt.Errorf("the prefix %q must be at most 32 small letters, digits and hyphens", string(n))
	}
	return nil
}

func (n Namespace) String() string { return cmp.Or(string(n), "gaojian") }

// Stream names the topic's stream, such as GAOJIAN_ARCHIVE_PUBLIC_V1.
func (n Namespace) Stream(t Topic) string { return strings.ToUpper(n.String() + "_" + t.token()) }

// Subject begins the topic's subjects. For interactions it is the whole subject.
func (n Namespace) Subject(t Topic) string { return n.String() + "." + string(t) }

// Partition returns one of a partition's subjects, or with the key "*" all of them.
func (n Namespace) Partition(t Topic, partition int, key string) string {
	return n.Subject(t) + "." + strconv.Itoa(partition) + "." + key
}

// ParkingStream names the stream of parked messages and of those being replayed.
func (n Namespace) ParkingStream() string { return n.Stream("parked") }

// Parked returns the subject on which a group parks a partition's events. The partition may be "*".
func (n Namespace) Parked(t Topic, g Group, partition string) string {
	return n.aside("parked", t, g, partition)
}

// Replayed is like Parked, for messages that the group is to try again.
func (n Namespace) Replayed(t Topic, g Group, partition string) string {
	return n.aside("replay", t, g, partition)
}

// Aside matches every group's Parked and Replayed subjects of a partition.
func (n Namespace) Aside(t Topic, partition string) string { return n.aside("*", t, "*", partition) }

func (n Namespace) aside(why string, t Topic, g Group, partition string) string {
	return strings.Join([]string{n.String(), why, t.token(), string(g), partition}, ".")
}

// Names of streams and consumers cannot hold dots.
func (t Topic) token() string { return strings.ReplaceAll(string(t), ".", "_") }

// Group is a set of processes that share a topic's events and one place in it.
// Its name is that of its owner, alone or with a suffix: "search", "search+backfill".
type Group string

const maxGroup = 160

// GroupOf returns the group that is named after a token's subject.
func GroupOf(subject string) Group {
	return Group(notInGroup.ReplaceAllStringFunc(subject, func(c string) string { return strings.ReplaceAll(fmt.Sprintf(" % X", c), " ", "%") }))
}

// Validate reports a name that is not a group's.
func (g Group) Validate() error {
	if len(g) > maxGroup || !groupSyntax.MatchString(string(g)) {
		return fmt.Errorf("the group %q must be NAME or NAME+SUFFIX, in at most %d letters, digits, hyphens and underscores", string(g), maxGroup)
	}
	return nil
}

// OwnedBy reports whether the group belongs to a token's subject.
func (g Group) OwnedBy(subject string) bool {
	owner, _, _ := strings.Cut(string(g), "+")
	return Group(owner) == GroupOf(subject)
}

// Fingerprint stands for the group where other teams can see it.
func (g Group) Fingerprint() string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(g))) }

// Consumer names the group's JetStream consumer of one partition.
func (g Group) Consumer(partition int) string { return string(g) + "~" + strconv.Itoa(partition) }

// ReplayConsumer names the group's consumer of replayed messages.
func (g Group) ReplayConsumer(t Topic) string { return string(g) + "~" + t.token() }

// GroupOfConsumer returns the group that a consumer is part of.
func GroupOfConsumer(name string) Group {
	group, _, _ := strings.Cut(name, "~")
	return Group(group)
}

// EventHeaders returns the headers that stay with an event when it is parked or
// replayed. The others are instructions to the broker, which must not be obeyed twice.
func EventHeaders(all map[string][]string) map[string][]string {
	kept := map[string][]string{}
	for _, name := range []string{ContentTypeHeader, TraceHeader, TypeHeader, IDHeader, AIDHeader} {
		if values, ok := all[name]; ok {
			kept[name] = values
		}
	}
	return kept
}

// ErrorText returns an error as the value of ErrorHeader: one line, and short.
func ErrorText(err error) string {
	const most = 500
	text := strings.Join(strings.Fields(err.Error()), " ")
	return strings.ToValidUTF8(text[:min(len(text), most)], "")
}
