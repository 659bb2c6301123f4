package storedpb

import (
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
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
	to, from := clone.ProtoReflect(), m.ProtoReflect()
	from.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		to.Set(field, value)
		return true
	})
	to.SetUnknown(from.GetUnknown())
	return clone
}

// HasUnknown reports whether the content or one of its parts has a field that this program does not know.
func (x *Content) HasUnknown() bool {
	return hasUnknown(x) || slices.ContainsFunc(x.GetParts(), func(part *Part) bool { return hasUnknown(part) })
}

func hasUnknown(m proto.Message) bool { return len(m.ProtoReflect().GetUnknown()) > 0 }
