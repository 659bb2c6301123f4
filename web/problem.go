package web

import (
	"cmp"
	"errors"
	"net/http"
	"regexp"

	gateway "github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/status"

	"github.com/gaojian/gaojian/api/client"
	"github.com/gaojian/gaojian/internal/fault"
)

// refusal is an error in the words of the pages.
type refusal struct {
	status int
	text   phrase
}

func (r refusal) Error() string { return string(r.text) }

func refuse(status int, text phrase) refusal { return refusal{status: status, text: text} }

var (
	errNoPage     = refuse(http.StatusNotFound, "There is no such page. Check the address.")
	errBadAddress = refuse(http.StatusBadRequest, "Something in that request is not valid. Go back, check it and try again.")
	errForged     = refuse(http.StatusForbidden, "That form did not come from this site, or cookies are turned off. Reload the page and try again.")
	errWrongRole  = refuse(http.StatusForbidden, "Your account cannot open this page or do this.")
	errBusy       = refuse(http.StatusServiceUnavailable, "The service is busy or partly down. Try again in a moment.")
	errInternal   = refuse(http.StatusInternalServerError, "Something went wrong on our side. Try again later.")
)

// reasons explains the API's refusals that a person can meet.
var reasons = map[string]phrase{
	"ARCHIVE_NOT_FOUND":    "This video does not exist, or you cannot see it.",
	"VERSION_NOT_FOUND":    "This video has no such version.",
	"NOT_YOUR_LIST":        "You can see only your own videos.",
	"ARCHIVE_DELETED":      "This video is in the trash. Restore it first.",
	"NOT_IN_TRASH":         "Only a video in the trash can be deleted for good.",
	"DELETED_BY_STAFF":     "Staff removed this video, so only staff can restore it.",
	"ARCHIVE_LOCKED":       "This video is locked, so it cannot be deleted for good until staff unlock it.",
	"STALE_VERSION":        "This video was changed meanwhile. Look at it again first.",
	"NOT_READY_FOR_REVIEW": "This revision is not ready for review.",
	"NO_LIVE_REVISION":     "There is no approved revision to go back to.",
	"NOTHING_TO_SCHEDULE":  "This video is approved and public, so only an edit can be scheduled. Make it private to hide it.",
	"NOTHING_TO_RETRY":     "There is no such work to try again. It has moved on.",
	"NOTHING_TO_SKIP":      "There is no such work to skip. It has moved on.",
	"NO_SUCH_STEP":         "This video has no such step.",
	"REVISION_REJECTED":    "This revision was rejected, so no work is done on it.",
	"CATEGORY_EXISTS":      "Another category has that number.",
	"CATEGORY_NAME_TAKEN":  "Another category has that name.",
	"CATEGORY_NOT_FOUND":   "That category is no longer on the list.",
	"STALE_NAME":           "Nothing was done, because a colleague has renamed that category meanwhile.",
	"TOO_MANY_CATEGORIES":  "The list is full. Remove a category first.",
	"NOT_A_DRAFT":          "This draft has been submitted already.",
	"NOT_REJECTED":         "Only a rejected video can be resubmitted.",
	"STORE_UNAVAILABLE":    "A database is not available. Try again in a moment.",
	"SEARCH_UNAVAILABLE":   "The search cluster, which keeps the lists, is not available. Try again in a moment.",
	"BROKER_DOWN":          "The broker is not available.",
	"SEARCH_OFF":           "Search is switched off for now. The list works without it.",
	"READ_ONLY":            "Changes are switched off for now. Try again later.",
	"LEGACY_IS_MASTER":     "This change must be made in the old system for now.",
	"TOO_MANY_TAGS":        "That would be too many tags.",
}

// fieldProblems puts the API's complaints about a field, with # for each number, in the words of the pages.
var fieldProblems = map[string]phrase{
	"must not be empty":               "Fill this in.",
	"has # characters; the most is #": "This has %s characters. The most is %s.",
	"has # tags; the most is #":       "There are %s tags. The most is %s.",
	"has # parts; the most is #":      "There are %s parts. The most is %s.",
	"must have at least one part":     "Add at least one part.",

	"must be an http or https URL, or the name of an upload":           "Upload an image, or enter an address that starts with https:// or http://.",
	"names an upload that is not finished":                             "This upload is not finished.",
	"names no upload of this creator's; it may have expired":           "This upload has expired, or is not yours. Upload the file again.",
	"names an upload that is not a JPEG, PNG, GIF, WebP or AVIF image": "A cover must be a JPEG, PNG, GIF, WebP or AVIF image.",
}

func refusalOf(err error) refusal {
	if own, ok := errors.AsType[refusal](err); ok {
		return own
	}
	remote, ok := status.FromError(err)
	if !ok {
		if fault.From(err).Code == fault.Unavailable {
			return errBusy
		}
		return errInternal
	}
	code := gateway.HTTPStatusFromCode(remote.Code())
	if text, known := reasons[client.Reason(err)]; known {
		return refuse(code, text)
	}
	switch code {
	case http.StatusBadRequest, http.StatusConflict:
		return errBadAddress
	case http.StatusUnauthorized, http.StatusForbidden:
		return errWrongRole
	case http.StatusNotFound:
		return errNoPage
	case http.StatusTooManyRequests:
		return refuse(code, "That was too many requests at once. Wait a moment and try again.")
	case http.StatusInternalServerError:
		return errInternal
	default:
		return errBusy
	}
}

// explain says what went wrong. Of several bad fields it tells the first.
func (v *visit) explain(err error) string {
	if bad := violations(err); len(bad) > 0 && labels[fieldOf(bad[0])] != "" {
		return v.t("%s: %s", v.label(fieldOf(bad[0])), v.fieldProblem(bad[0]))
	}
	return v.t(refusalOf(err).text)
}

func violations(err error) []*errdetails.BadRequest_FieldViolation {
	for _, detail := range status.Convert(err).Details() {
		if bad, ok := detail.(*errdetails.BadRequest); ok {
			return bad.GetFieldViolations()
		}
	}
	return nil
}

var (
	digits   = regexp.MustCompile(`\d+`)
	tagField = regexp.MustCompile(`^(add_|remove_)?tags(\[\d+\])?$`)
)

// fieldOf returns the form's name for a bad field.
func fieldOf(bad *errdetails.BadRequest_FieldViolation) string {
	return tagField.ReplaceAllString(bad.GetField(), "tags")
}

func (v *visit) fieldProblem(bad *errdetails.BadRequest_FieldViolation) string {
	text, known := fieldProblems[digits.ReplaceAllString(bad.GetDescription(), "#")]
	if !known && bad.GetField() == "category_id" {
		return v.t(errNoCategory.text)
	} else if !known {
		return v.t("This value cannot be used.")
	}
	var numbers []any
	for _, number := range digits.FindAllString(bad.GetDescription(), -1) {
		numbers = append(numbers, number)
	}
	return v.t(text, numbers...)
}

type errorPage struct {
	Status        int
	Heading, Text string
}

var headings = map[int]phrase{
	http.StatusUnauthorized: "Please sign in",
	http.StatusForbidden:    "No access",
	http.StatusNotFound:     "Not found",
}

func (s *site) fail(v *visit, err error) {
	r := refusalOf(err)
	// The API logs its own failures.
	if _, fromAPI := status.FromError(err); !fromAPI && r.status >= http.StatusInternalServerError && v.ctx.Err() == nil {
		s.Log.Error("a page failed", "route", v.r.Pattern, "error", err)
	}
	p := errorPage{Status: r.status, Heading: v.t(cmp.Or(headings[r.status], headingOtherwise)), Text: v.explain(err)}
	if v.Notice.Text == p.Text && v.Notice.Unsaved == "" {
		v.Notice = notice{}
	}
	if err := v.render(r.status, "error", p); err != nil {
		s.Log.Error("the error page failed", "error", err)
		http.Error(v.w, p.Text, r.status)
	}
}

const headingOtherwise phrase = "That did not work"
