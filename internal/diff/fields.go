package diff

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Fields names the fields in which two messages of one type differ. It overlooks
// unknown fields at any depth, since only the program that wrote them can judge them.
func Fields(a, b proto.Message) (names []string) {
	if proto.Equal(a, b) {
		return nil
	}
	left, right := knownPart(a), knownPart(b)
	fields := left.Descriptor().Fields()
	for i := range fields.Len() {
		if field := fields.Get(i); left.Has(field) != right.Has(field) || !left.Get(field).Equal(right.Get(field)) {
			names = append(names, string(field.Name()))
		}
	}
	return names
}

// knownPart returns a copy of m without its unknown fields.
func knownPart(m proto.Message) protoreflect.Message {
	known := proto.Clone(m).ProtoReflect()
	if !known.IsValid() {
		return known
	}
	// The visitor returns no error, so neither does Range.
	_ = protorange.Range(known, func(path protopath.Values) error {
		if inner, ok := path.Index(-1).Value.Interface().(protoreflect.Message); ok {
			inner.SetUnknown(nil)
		}
		return nil
	})
	return known
}
