package storedpb

import (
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
	to, from := clone.ProtoReflect(), m.ProtoReflect()
	from.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		to.Set(field, value)
		return true
	})
	to.SetUnknown(from.GetUnknown())
	return clone
}

// HasUnknown reports whether m itself has a field that this program does not know.
func HasUnknown(m proto.Message) bool { return len(m.ProtoReflect().GetUnknown()) > 0 }
