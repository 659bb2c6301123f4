package main

import (
	"reflect"
	"testing"

	"github.com/gaojian/gaojian/command/content"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestEveryFieldOfContentHasAFlag(t *testing.T) {
	flagged := map[string]bool{}
	for flag := range reflect.TypeFor[fields]().Fields() {
		flagged[flag.Tag.Get("content")] = true
	}
	for _, f := range content.Fields {
		testenv.Equal(t, string(f.Name)+" has a flag", flagged[string(f.Name)], true)
	}
}
