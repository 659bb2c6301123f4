package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/gaojian/gaojian/api/rpc"
)

// output is the flag of every command that reports.
type output struct {
	JSON bool `help:"Print JSON."`
}

// report prints a value as JSON if that was asked for. Otherwise it has show print it for people.
func (o output) report(e *env, value any, show func(*printer)) error {
	if o.JSON {
		return e.printJSON(value)
	}
	p := e.printer()
	show(p)
	return p.Flush()
}

// reportHealth is report for a command that exits with 1 unless all is well.
func (o output) reportHealth(e *env, value any, well bool, show func(*printer)) error {
	if err := o.report(e, value, show); err != nil || well {
		return err
	}
	return errReported
}

// ask makes one call, and reports its reply.
func ask[Request, Reply any](e *env, o output, call rpc.Method[Request, Reply], req Request, show func(*printer, Reply)) error {
	reply, err := call(e, req)
	if err != nil {
		return err
	}
	err = o.report(e, reply, func(p *printer) { show(p, reply) })
	if page, paged := any(reply).(rpc.Page); paged && !o.JSON && page.GetNextPageToken() != "" {
		fmt.Fprintln(e.stderr, "There are more: add --page-token", page.GetNextPageToken())
	}
	return err
}

func (e *env) printf(format string, args ...any) { fmt.Fprintf(e.stdout, format, args...) }

// printJSON prints a value on one line; a message is spelled as the REST API spells it.
func (e *env) printJSON(value any) error {
	if message, ok := value.(proto.Message); ok {
		value = rpc.JSON{Message: message}
	}
	encoder := json.NewEncoder(e.stdout)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// printer prints rows and sentences for people. It holds rows back until their widths are known.
type printer struct {
	out  io.Writer
	rows *tabwriter.Writer
	err  error
}

func (e *env) printer() *printer {
	return &printer{out: e.stdout, rows: tabwriter.NewWriter(e.stdout, 0, 0, 2, ' ', 0)}
}

// row prints cells in columns that line up with those of the rows next to it.
func (p *printer) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = printable(fmt.Sprint(cell))
	}
	fmt.Fprintln(p.rows, strings.Join(texts, "\t"))
}

// line prints a sentence, which may quote users' text.
func (p *printer) line(format string, args ...any) {
	p.verbatim(printable(fmt.Sprintf(format, args...)) + "\n")
}

// verbatim prints text that is the program's or the operator's own, and may have several lines.
func (p *printer) verbatim(text string) {
	_ = p.Flush() // The last Flush returns its error again.
	fmt.Fprint(p.out, text)
}

// Flush prints the rows that are held back, and returns the first error in printing any.
func (p *printer) Flush() error {
	p.err = cmp.Or(p.err, p.rows.Flush())
	return p.err
}

// printable spells out control characters, so that users' text cannot drive the terminal.
func printable(text string) string {
	var safe strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			safe.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

// word turns an enum value such as STATE_IN_REVIEW into "in review".
func word(value fmt.Stringer) string {
	_, name, _ := strings.Cut(value.String(), "_")
	return strings.ToLower(strings.ReplaceAll(name, "_", " "))
}

// either chooses between two wordings.
func either(condition bool, ifTrue, ifFalse string) string {
	if condition {
		return ifTrue
	}
	return ifFalse
}

func localTime(t *timestamppb.Timestamp) string {
	if t == nil {
		return ""
	}
	return t.AsTime().Local().Format(time.DateTime)
}

// progress returns a bar that shows only on a terminal. A total of -1 is unknown.
func (e *env) progress(total int64, what string, options ...progressbar.Option) *progressbar.ProgressBar {
	to := io.Discard
	if file, ok := e.stderr.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		to = file
	}
	if total == 0 {
		total = -1
	}
	return progressbar.NewOptions64(total, append(options,
		progressbar.OptionSetWriter(to), progressbar.OptionSetDescription(what), progressbar.OptionShowCount(),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish(), progressbar.OptionSetSpinnerChangeInterval(0),
	)...)
}

func lengthOf(d *durationpb.Duration) string {
	if d == nil {
		return "-"
	}
	return d.AsDuration().Round(time.Millisecond).String()
}
