package verify_test

import (
	"testing"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/migrations/verify"
)

func TestAReleasedPageTokenIsTakenAndADamagedOneRefused(t *testing.T) {
	t.Parallel()
	verifier := verify.New(dbproxytest.OpenConfig(t, control.Config{URL: testenv.SQLite(t), Shards: 2}), command.Kinds())

	page, err := verifier.Page(t.Context(), &apiv1.VerifyRequest{PageToken: "0-1-500-true"})
	testenv.OK(t, err)
	testenv.Equal(t, "the next token", page.GetNextPageToken(), "0-1-0-true.1")

	for _, token := range []string{"0-1-500", "2-1-500-true", "0-4-500-true", "0-1-500-true.", "0-1-500-true.99", "0-1-500-true.-1"} {
		_, err := verifier.Page(t.Context(), &apiv1.VerifyRequest{PageToken: token})
		testenv.Equal(t, token+" is refused", err != nil && fault.From(err).Code == fault.Invalid, true)
	}
}
