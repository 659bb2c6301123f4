package rowfile

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
)

var (
	errNotTime   = errors.New("is not a time; write it like 2024-01-02 15:04:05, or in Unix seconds")
	errDayOrder  = errors.New("could be day or month first; write it year first, like 2024-01-02")
	errZoneName  = errors.New("has a zone name, which may mean several zones; write an offset such as +08:00, or drop it and give --timezone")
	errTimeRange = errors.New("is outside the years 1 to 9999")
)

var (
	number    = regexp.MustCompile(`^(\d+)(?:[.,](\d+))?$`)
	timeOfDay = regexp.MustCompile(`(?i)(?:t|(上午|下午) ?)?(\d{1,2}):(\d\d?)(?::(0?\d\d?)(?:[.,](\d{1,9}))?)?` +
		`(?: ?([ap])\.?m\b\.?)?(?: ?(z\b|utc|gmt))?(?: ?([+-])(\d\d?)(?::?(\d\d))?\b(?: [a-z]{3,4}$| \(.*\)$)?)?`)
	compactTime  = regexp.MustCompile(`^((?:19|20)\d{6})T?(\d\d)(\d\d)(\d\d)?(Z|[+-]\d{4})?$`)
	chineseClock = regexp.MustCompile(`(\d+)[时時点](\d+)分?(?:(\d+)秒)?`)
	dateNoise    = regexp.MustCompile(`(?i)\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(星期|周).|(?P<day>\d)(st|nd|rd|th)\b|\bat\b`)
	dateWord     = regexp.MustCompile(`[^-/.,\s年月日号]+`)
	zoneName     = regexp.MustCompile(`\b[A-Z]{1,3}T\b`)
	dottedDate   = regexp.MustCompile(`^\d\d?\. ?\d\d?\. ?\d{4}\b`)

	// dateLayouts are for a date's words, joined by spaces.
	dateLayouts = []string{"2006 1 2", "20060102", "Jan 2 2006", "January 2 2006", "2 Jan 2006", "2 January 2006", "2006 Jan 2", "2 Jan 06"}
)

// clock reads times. It takes the date apart from the time of day, so that any
// spelling of one goes with any spelling of the other. General date parsers
// read an unknown zone name as UTC, which would be a silent error of hours.
type clock struct {
	zone     *time.Location
	from1904 bool // the workbook counts its days from 1904
}

// timestamp returns nil for the zeros that databases hold in place of no time.
func (c clock) timestamp(text string) (*timestamppb.Timestamp, error) {
	if text == "0" || strings.HasPrefix(text, "0000-00-00") {
		return nil, nil
	}
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		if t, err = c.parse(tidy(text)); err != nil {
			return nil, err
		}
	}
	stamp := timestamppb.New(t)
	if !stamp.IsValid() {
		return nil, errTimeRange
	}
	return stamp, nil
}

func (c clock) parse(text string) (time.Time, error) {
	if len(text) > 100 {
		return time.Time{}, errNotTime
	}
	if m := compactTime.FindStringSubmatch(text); m != nil {
		text = m[1] + " " + m[2] + ":" + m[3] + ":" + (m[4] + "00")[:2] + m[5]
	} else if m := number.FindStringSubmatch(text); m != nil && len(m[1]) != len("20060102") {
		return c.fromNumber(m[1], m[2])
	}
	text = chineseClock.ReplaceAllString(text, "$1:$2:0$3")
	var hour, minute, second, nanos int
	zone := c.zone
	if m := timeOfDay.FindStringSubmatch(text); m != nil {
		text = strings.Replace(text, m[0], " ", 1)
		hour, minute, second, nanos = atoi(m[2]), atoi(m[3]), atoi(m[4]), nanoseconds(m[5])
		if half := strings.ToLower(m[1] + m[6]); half != "" && hour <= 12 {
			hour %= 12
			if half == "p" || half == "下午" {
				hour += 12
			}
		}
		if m[7]+m[8] != "" {
			zone = time.FixedZone("", atoi(m[8]+"1")*(atoi(m[9])*3600+atoi(m[10])*60))
		}
		if hour > 23 || minute > 59 || second > 59 || atoi(m[9]) > 14 || atoi(m[10]) > 59 {
			return time.Time{}, errNotTime
		}
	}
	day, err := parseDate(strings.TrimSpace(text))
	return time.Date(day.Year(), day.Month(), day.Day(), hour, minute, second, nanos, zone), err
}

// fromNumber tells the unit by the size, which leaves no doubt for a video's dates.
func (c clock) fromNumber(integer, fraction string) (time.Time, error) {
	n, ok := digits(integer)
	switch size := len(integer); {
	case !ok:
	case size == 5:
		if c.from1904 {
			n += 1462
		}
		part, _ := strconv.ParseFloat("0."+fraction, 64)
		return time.Date(1899, 12, 30+int(n), 0, 0, int(math.Round(part*86400)), 0, c.zone), nil
	case size == 9 || size == 10:
		return time.Unix(n, int64(nanoseconds(fraction))), nil
	case size == 12 || size == 13:
		return time.UnixMilli(n), nil
	case size == 16:
		return time.UnixMicro(n), nil
	case size == 19:
		return time.Unix(0, n), nil
	}
	return time.Time{}, errNotTime
}

func parseDate(text string) (time.Time, error) {
	words := strings.Join(dateWord.FindAllString(dateNoise.ReplaceAllString(text, "$day "), -1), " ")
	words = strings.Replace(words, "Sept ", "Sep ", 1)
	for _, layout := range dateLayouts {
		if day, err := time.Parse(layout, words); err == nil {
			return day, nil
		}
	}
	dayFirst, dayErr := time.Parse("2 1 2006", words)
	monthFirst, monthErr := time.Parse("1 2 2006", words)
	switch {
	case dayErr == nil && (monthErr != nil || dayFirst.Equal(monthFirst) || dottedDate.MatchString(text)):
		return dayFirst, nil
	case dayErr == nil:
		return time.Time{}, errDayOrder
	case monthErr == nil:
		return monthFirst, nil
	case zoneName.MatchString(text):
		return time.Time{}, errZoneName
	}
	return time.Time{}, errNotTime
}

// atoi reads digits that a pattern has matched. None is zero.
func atoi(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}

func nanoseconds(fraction string) int { return atoi((fraction + "000000000")[:9]) }
