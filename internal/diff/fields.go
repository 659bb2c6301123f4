package diff

import "google.golang.org/protobuf/proto"

// Fields names the fields in which two messages of one type differ.
func Fields(a, b proto.Message) (names []string) {
	if proto.Equal(a, b) {
		return nil
	}
	left, right := a.ProtoReflect(), b.ProtoReflect()
	fields := left.Descriptor().Fields()
	for i := range fields.Len() {
		if field := fields.Get(i); left.Has(field) != right.Has(field) || !left.Get(field).Equal(right.Get(field)) {
			names = append(names, string(field.Name()))
		}
	}
	return names
}
