package idgen

import "strings"

const (
	bvidAlphabet = "FcwAPNKTMug3GV5Lj7EJnHpWsx4tb8haYeviqBz6rkCy12mUSDQX9RdoZf"
	bvidPrefix   = "BV1"
	bvidLength   = 12
	bvidMask     = 23442827791579
	bvidTopBit   = 1 << 51
	bvidBase     = int64(len(bvidAlphabet))
)

// bvidDigits is where each base-58 digit stands, most significant first.
var bvidDigits = [...]int{9, 7, 5, 6, 4, 8, 3, 10, 11}

// BVID returns the public spelling of a valid aid.
func (a AID) BVID() string {
	var text [bvidLength]byte
	copy(text[:], bvidPrefix)
	n := (int64(a) | bvidTopBit) ^ bvidMask
	for i := len(bvidDigits) - 1; i >= 0; i-- {
		text[bvidDigits[i]] = bvidAlphabet[n%bvidBase]
		n /= bvidBase
	}
	return string(text[:])
}

// ParseBVID returns the aid that bvid spells. Only the prefix may be in either case.
func ParseBVID(bvid string) (AID, error) {
	if len(bvid) != bvidLength || !strings.EqualFold(bvid[:len(bvidPrefix)], bvidPrefix) {
		return 0, ErrBadID
	}
	var n int64
	for _, at := range bvidDigits {
		digit := strings.IndexByte(bvidAlphabet, bvid[at])
		if digit < 0 {
			return 0, ErrBadID
		}
		n = n*bvidBase + int64(digit)
	}
	aid := AID(n ^ bvidMask ^ bvidTopBit)
	if !aid.Valid() {
		return 0, ErrBadID
	}
	return aid, nil
}
