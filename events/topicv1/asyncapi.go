//go:build ignore

// This program prints the topics' AsyncAPI document. It reads topic.proto's
// descriptor set from standard input, since compiled descriptors lack comments.
package main

import (
	"encoding/json"
	"io"
	"log"
	"os"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/gaojian/gaojian/events/topicv1"
)

type object = map[string]any

func main() {
	file, err := readFile()
	if err != nil {
		log.Fatal(err)
	}
	channels, operations, messages := object{}, object{}, object{}
	for _, d := range topicv1.Catalog() {
		carried := object{}
		for _, t := range append(d.Types, topicv1.TypeResync) {
			messages[string(t)], carried[string(t)] = message(t), ref("components/messages", string(t))
		}
		if d.Restricted {
			d.Summary += " Only for tokens that name this topic."
		}
		channels[string(d.Topic)] = object{
			"address":     topicv1.Namespace("").Subject(d.Topic) + ".{partition}.{key}",
			"description": d.Summary,
			"messages":    carried,
			"parameters": object{
				"partition": object{"description": "A number from 0. All of an archive's events are in one partition, in order."},
				"key":       object{"description": "The same for all of an archive's events, and perhaps for other archives'; or the word resync."},
			},
		}
		operations["publish."+string(d.Topic)] = object{"action": "send", "channel": ref("channels", string(d.Topic))}
	}
	interactions := string(topicv1.InteractionsTopic)
	channels[interactions] = object{
		"address": topicv1.Namespace("").Subject(topicv1.InteractionsTopic),
		"messages": object{"batch": object{
			"contentType": "application/json",
			"description": "The body of POST /v1/interactions, alone or as the data of a CloudEvent.",
			"payload":     object{"type": "object"},
		}},
	}
	operations["count."+interactions] = object{"action": "receive", "channel": ref("channels", interactions)}

	out := json.NewEncoder(os.Stdout)
	out.SetIndent("", "  ")
	if err := out.Encode(object{
		"asyncapi":           "3.0.0",
		"info":               object{"title": "Gaojian topics", "version": "1"},
		"defaultContentType": topicv1.ContentType,
		"servers":            object{"embedded": object{"host": "127.0.0.1:4222", "protocol": "nats"}},
		"channels":           channels,
		"operations":         operations,
		"components":         object{"messages": messages, "schemas": schemas(file)},
	}); err != nil {
		log.Fatal(err)
	}
}

func readFile() (protoreflect.FileDescriptor, error) {
	encoded, err := io.ReadAll(os.Stdin)
	if err != nil {
		return nil, err
	}
	var set descriptorpb.FileDescriptorSet
	if err := proto.Unmarshal(encoded, &set); err != nil {
		return nil, err
	}
	files, err := protodesc.NewFiles(&set)
	if err != nil {
		return nil, err
	}
	return files.FindFileByPath(topicv1.File_events_topicv1_topic_proto.Path())
}

func ref[Name ~string](section string, name Name) object {
	return object{"$ref": "#/" + section + "/" + string(name)}
}

func message(t topicv1.Type) object {
	text := func(description string) object { return object{"type": "string", "description": description} }
	return object{"name": t, "payload": object{
		"type":     "object",
		"required": []string{"specversion", "id", "source", "type", "time"},
		"properties": object{
			"specversion":     object{"const": topicv1.SpecVersion},
			"datacontenttype": object{"const": topicv1.DataContentType},
			"type":            object{"const": t},
			"id":              text("The same on every delivery."),
			"source":          text("Names the topic."),
			"subject":         text("The aid."),
			"traceparent":     text("The W3C trace context of the call that caused the event."),
			"dataref":         text("The path on Gaojian's API that serves data which exceeds an outside broker's max_payload."),
			"time":            object{"type": "string", "format": "date-time"},
			"partition":       object{"type": "integer"},
			"data":            ref("components/schemas", t.NewData().ProtoReflect().Descriptor().Name()),
		},
	}}
}

func schemas(file protoreflect.FileDescriptor) object {
	all := object{}
	for i := range file.Messages().Len() {
		m, properties := file.Messages().Get(i), object{}
		for j := range m.Fields().Len() {
			field := m.Fields().Get(j)
			schema := schemaOf(field)
			if field.IsList() {
				schema = object{"type": "array", "items": schema}
			}
			properties[string(field.Name())] = described(field, schema)
		}
		all[string(m.Name())] = described(m, object{"type": "object", "properties": properties})
	}
	for i := range file.Enums().Len() {
		e := file.Enums().Get(i)
		var names []protoreflect.Name
		for j := range e.Values().Len() {
			names = append(names, e.Values().Get(j).Name())
		}
		all[string(e.Name())] = described(e, object{"type": "string", "enum": names})
	}
	return all
}

func schemaOf(field protoreflect.FieldDescriptor) object {
	switch field.Kind() {
	case protoreflect.StringKind:
		return object{"type": "string"}
	case protoreflect.BoolKind:
		return object{"type": "boolean"}
	case protoreflect.Int32Kind:
		return object{"type": "integer", "format": "int32"}
	case protoreflect.Int64Kind:
		return object{"type": "string", "format": "int64"}
	case protoreflect.EnumKind:
		return ref("components/schemas", field.Enum().Name())
	case protoreflect.MessageKind:
		if field.Message().FullName() == "google.protobuf.Timestamp" {
			return object{"type": "string", "format": "date-time"}
		}
		return ref("components/schemas", field.Message().Name())
	default:
		log.Fatalf("%s: no schema is known for %s", field.FullName(), field.Kind())
		return nil
	}
}

func described(d protoreflect.Descriptor, schema object) object {
	if words := strings.Fields(d.ParentFile().SourceLocations().ByDescriptor(d).LeadingComments); len(words) > 0 {
		schema["description"] = strings.Join(words, " ")
	}
	return schema
}
