package testenv

import (
	"bytes"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
)

var newerField = protowire.AppendString(protowire.AppendTag(nil, 999, protowire.BytesType), "newer")

// AddNewerField gives each message, and every message within it, a field that only a newer program would know. It skips nil ones.
func AddNewerField(messages ...proto.Message) {
	for _, m := range messages {
		if !m.ProtoReflect().IsValid() {
			continue
		}
		// The visitor returns no error, so neither does Range.
		_ = protorange.Range(m.ProtoReflect(), func(path protopath.Values) error {
			if inner, ok := path.Index(-1).Value.Interface().(protoreflect.Message); ok {
				inner.SetUnknown(bytes.Clone(newerField))
			}
			return nil
		})
	}
}

// HasNewerField reports whether a message still has what AddNewerField gave it.
func HasNewerField(m proto.Message) bool {
	return bytes.Equal(m.ProtoReflect().GetUnknown(), newerField)
}
