// Package apiv1 is the API's messages and gRPC stubs, generated from the protos beside it.
package apiv1

import _ "embed" // for OpenAPI

// OpenAPI describes the REST routes, in OpenAPI 2.0.
//
//go:embed openapi.swagger.json
var OpenAPI []byte

// The headers of a call, spelled as gRPC metadata.
const (
	// MIDHeader names the creator for whom a gateway acts.
	MIDHeader = "gaojian-mid"
	// StaleHeader, on a public reply, is the age in seconds of a C side that has fallen behind.
	StaleHeader = "gaojian-stale-seconds"
)
