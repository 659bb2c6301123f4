package storedpb

import (
	"reflect"
	"slices"

	"google.golang.org/protobuf/proto"
)

// Message is a pointer to a generated message.
type Message[T any] interface {
	*T
	proto.Message
}

// Clone returns a deep copy of m, or an empty message if m is nil.
func Clone[T any, M Message[T]](m M) M {
	if m == nil {
		return new(T)
	}
	return proto.CloneOf(m)
}

// ShallowClone is Clone for a large message. The copy shares its lists and messages with m, so replace them rather than change them.
func ShallowClone[T any, M Message[T]](m M) M {
	clone := M(new(T))
	if m == nil {
		return clone
	}
	// It goes straight to the generated struct, since protobuf's own reflection allocates for each list.
	to, from := reflect.ValueOf(clone).Elem(), reflect.ValueOf(m).Elem()
	for i := range to.NumField() {
		if field := to.Field(i); field.CanSet() {
			field.Set(from.Field(i))
		}
	}
	clone.ProtoReflect().SetUnknown(m.ProtoReflect().GetUnknown())
	return clone
}

// HasUnknown reports whether the content or one of its parts has a field that this program does not know.
func (x *Content) HasUnknown() bool {
	return hasUnknown(x) || slices.ContainsFunc(x.GetParts(), func(part *Part) bool { return hasUnknown(part) })
}

func hasUnknown(m proto.Message) bool { return len(m.ProtoReflect().GetUnknown()) > 0 }
