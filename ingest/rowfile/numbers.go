package rowfile

import (
	"errors"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/unicode/norm"

	"github.com/gaojian/gaojian/idgen"
)

// Parse errors continue a sentence that begins with the value.
var (
	errRounded   = errors.New("was rounded by a spreadsheet; export the file again with that column as text")
	errNotNumber = errors.New("is not a whole number from 0 up; write it like 1234, 1,234 or 7.9万")
	errAmbiguous = errors.New("could be a fraction or thousands; write it with no separator")
	errTooLarge  = errors.New("is too large; check that this is the right column")
	errNotID     = errors.New("is not an id; write it in digits")
	errNotMID    = errors.New("is not a mid, which is a creator's positive number and never a name; use --map mid=COLUMN or --set mid=N")
	errNotAID    = errors.New("holds no aid or bvid; write it like 170001, av170001 or BV17x411w7KC, or leave the column out with --set aid= or --set bvid=")
	errNotLength = errors.New("is not a duration; write seconds, 02:24 or 1:02:24")
)

var (
	scientific   = regexp.MustCompile(`^(\d)(?:[.,](\d{1,30}))?[eE]\+?(\d\d?)$`)
	plainDecimal = regexp.MustCompile(`^\d{1,30}([.,]\d{1,30})?$`)
	// Groups of two and four digits are the Indian and the Chinese ways.
	commaGrouped = regexp.MustCompile(`^[1-9]\d{0,3}((,\d{2,3}){0,6},\d{3}|(,\d{4}){1,4})(\.\d{1,30})?$`)
	otherGrouped = regexp.MustCompile(`^[1-9]\d{0,2}(([ '’_]\d{3}){1,6}([.,]\d{1,30})?|(\.\d{3}){1,6}(,\d{1,30})?)$`)
	eitherWay    = regexp.MustCompile(`^[1-9]\d{0,2}\.\d{3}$`)
	scaled       = regexp.MustCompile(`^(.*\d) ?([千万萬亿億wWkKmM])\+?$`)
	scales       = spellings(map[int64]string{1e3: "千 k K", 1e4: "万 萬 w W", 1e6: "m M", 1e8: "亿 億"})

	bvidInText = regexp.MustCompile(`(?:^|[/=])((?i:BV)1[0-9A-Za-z]{9})(?:$|[/?&#])`)
	aidInText  = regexp.MustCompile(`(?i)(?:^av ?|/av|[?&]aid=|/video/)(\d+)(?:$|[/?&#])`)
	midInText  = regexp.MustCompile(`(?i)(?:^uid:? ?|//space\.[^/]+/)(\d+)(?:$|[/?#])`)

	clockFace = regexp.MustCompile(`^(?:(\d{1,5}):([0-5]?\d)|(\d{1,7})):([0-5]\d(?:\.\d+)?)$`)
	timeUnits = strings.NewReplacer("pt", "", " ", "", "小时", "h", "时", "h", "分钟", "m", "分", "m", "秒", "s", "min", "m", "sec", "s")
)

// digits is the fast path of every number.
func digits(text string) (int64, bool) {
	n, err := strconv.ParseUint(text, 10, 63)
	return int64(n), err == nil
}

// tidy undoes full-width digits and the ways of keeping a number as text in a spreadsheet.
func tidy(text string) string {
	return strings.Trim(norm.NFKC.String(text), `'=" `)
}

// parseDecimal reads a number exactly, with any thousands and decimal separators.
func parseDecimal(text string) (*big.Rat, error) {
	switch {
	case eitherWay.MatchString(text):
		return nil, errAmbiguous
	case commaGrouped.MatchString(text):
		text = strings.ReplaceAll(text, ",", "")
	case otherGrouped.MatchString(text):
		separator := []rune(strings.TrimLeft(text, "0123456789"))[0]
		text = strings.ReplaceAll(text, string(separator), "")
	case !plainDecimal.MatchString(text) && !scientific.MatchString(text):
		return nil, errNotNumber
	}
	n, ok := new(big.Rat).SetString(strings.Replace(text, ",", ".", 1))
	if !ok {
		return nil, errNotNumber
	}
	return n, nil
}

func whole(n *big.Rat) (int64, error) {
	switch {
	case !n.IsInt():
		return 0, errNotNumber
	case !n.Num().IsInt64():
		return 0, errTooLarge
	}
	return n.Num().Int64(), nil
}

func parseCount(text string) (int64, error) {
	if n, ok := digits(text); ok {
		return n, nil
	}
	text, scale := strings.TrimPrefix(tidy(text), "+"), int64(1)
	if m := scaled.FindStringSubmatch(text); m != nil {
		text, scale = m[1], scales[m[2]]
		if eitherWay.MatchString(text) {
			text += "0" // before a unit, a point is a decimal point
		}
	}
	n, err := parseDecimal(text)
	if err != nil {
		return 0, err
	}
	return whole(n.Mul(n, big.NewRat(scale, 1)))
}

// parseID reads a number of which every digit matters.
func parseID(text string) (int64, error) {
	if n, ok := digits(text); ok {
		return n, nil
	}
	text = tidy(text)
	n, err := parseDecimal(text)
	if errors.Is(err, errAmbiguous) {
		return 0, err
	} else if err != nil || !n.IsInt() {
		return 0, errNotID
	}
	id, err := whole(n)
	if err != nil {
		return 0, err
	}
	m := scientific.FindStringSubmatch(text)
	if m != nil && 1+len(m[2]) < len(strconv.FormatInt(id, 10)) {
		return 0, errRounded
	}
	if id > 1<<53 && (m != nil || strings.HasSuffix(text, ".0")) {
		return 0, errRounded // it has been a float
	}
	return id, nil
}

// roundsTo reports whether id could have been rounded to text, such as 1.15317E+14.
func roundsTo(id int64, text string) bool {
	m := scientific.FindStringSubmatch(tidy(text))
	if m == nil {
		return false
	}
	shown, _ := strconv.ParseFloat(m[1]+"."+m[2]+"e"+m[3], 64)
	exponent, _ := strconv.Atoi(m[3])
	return cutFrom(idgen.AID(shown), idgen.AID(id)) || math.Abs(float64(id)-shown) <= math.Pow10(exponent-len(m[2]))/2
}

// parseAID reads an aid, a bvid or a page's address. Zero is no aid.
func parseAID(text string) (idgen.AID, error) {
	n, ok := digits(text)
	if !ok {
		if aid, err := idgen.ParseBVID(text); err == nil {
			return aid, nil
		}
		text = tidy(text)
		if m := bvidInText.FindStringSubmatch(text); m != nil {
			if aid, err := idgen.ParseBVID(m[1]); err == nil {
				return aid, nil
			}
		} else if m := aidInText.FindStringSubmatch(text); m != nil {
			text = m[1]
		}
		var err error
		if n, err = parseID(text); errors.Is(err, errNotID) {
			return 0, errNotAID
		} else if err != nil {
			return 0, err
		}
	}
	if idgen.AID(n) > idgen.MaxAID {
		return 0, errTooLarge
	}
	return idgen.AID(n), nil
}

func parseMID(text string) (int64, error) {
	n, err := parseID(text)
	if errors.Is(err, errNotID) {
		if m := midInText.FindStringSubmatch(tidy(text)); m != nil {
			n, err = parseID(m[1])
		}
	}
	if errors.Is(err, errNotID) || err == nil && n == 0 {
		return 0, errNotMID
	}
	return n, err
}

func parseNumber(text string) (int32, error) { return narrow(parseID(text)) }

func narrow(n int64, err error) (int32, error) {
	if n > math.MaxInt32 {
		return 0, errTooLarge
	}
	return int32(n), err
}

// parseDuration reads to the nearest second. Two numbers on a clock face are minutes and seconds.
func parseDuration(text string) (int32, error) {
	if n, ok := digits(text); ok {
		return narrow(n, nil)
	}
	text = tidy(text)
	if n, err := parseDecimal(text); err == nil {
		seconds, _ := n.Float64()
		return narrow(int64(math.Round(min(seconds, math.MaxUint32))), nil)
	} else if errors.Is(err, errAmbiguous) {
		return 0, err
	}
	if m := clockFace.FindStringSubmatch(text); m != nil {
		text = "0" + m[1] + "h" + m[2] + m[3] + "m" + m[4] + "s"
	}
	d, err := time.ParseDuration(timeUnits.Replace(strings.ToLower(text)))
	if err != nil || d < 0 {
		return 0, errNotLength
	}
	return narrow(int64(d.Round(time.Second)/time.Second), nil)
}
