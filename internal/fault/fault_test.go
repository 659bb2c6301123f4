package fault_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/gaojian/gaojian/internal/fault"
)

func TestACauseStaysOutOfTheMessage(t *testing.T) {
	sentinel := fault.New(fault.Unavailable, "DOWN", "it is down")
	err := fmt.Errorf("while reading: %w", sentinel.Because(io.EOF))
	if !errors.Is(err, sentinel) || !errors.Is(err, io.EOF) || errors.Is(sentinel, io.EOF) {
		t.Errorf("%v should match its sentinel and its cause, and leave the sentinel as it was", err)
	}
	if got := fault.From(err).Message; got != "it is down" {
		t.Errorf("the message is %q", got)
	}
	if f := fault.From(errors.New("secret")); f.Code != fault.Internal || strings.Contains(f.Message, "secret") {
		t.Errorf("a plain error became %+v", f)
	}
}

func TestFieldsMakeOneFault(t *testing.T) {
	var bad fault.Fields
	if err := bad.Err(); err != nil {
		t.Fatalf("no bad fields gave %v", err)
	}
	bad.Add("title", "must not be empty")
	bad.Add("tags", "has %d tags", 101)
	if got := bad.Err().Error(); got != "title must not be empty; tags has 101 tags" {
		t.Errorf("the message is %q", got)
	}
}
