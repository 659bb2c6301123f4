package rowfile

import (
	"fmt"
	"strings"
	"unicode"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

// vocabulary is the words for the values of an enum. A state or a visibility is
// never a number, because systems disagree on whether 0 or 1 is the public one.
type vocabulary[T ~int32] struct {
	prefix string // of the API's names, normalized
	advice string // for a word that is not known; it names no value that publishes
	words  map[string]T
}

var (
	states = vocabulary[apiv1.State]{
		"state", "in_review keeps the archive from viewers, and the import guide lists the other words",
		spellings(map[apiv1.State]string{
			apiv1.State_STATE_OPEN:       "open published approved 开放浏览 已发布 已通过 审核通过",
			apiv1.State_STATE_PROCESSING: "processing 处理中 转码中",
			apiv1.State_STATE_IN_REVIEW:  "inreview pending 审核中 待审核 待审",
			apiv1.State_STATE_SCHEDULED:  "scheduled 定时发布",
			apiv1.State_STATE_REJECTED:   "rejected 已退回 退回 未通过 审核未通过",
			apiv1.State_STATE_FAILED:     "failed 转码失败 处理失败",
			apiv1.State_STATE_LOCKED:     "locked 已锁定 锁定",
			apiv1.State_STATE_DELETED:    "deleted 已删除 删除",
			apiv1.State_STATE_DRAFT:      "draft 草稿",
		}),
	}
	visibilities = vocabulary[apiv1.Visibility]{
		"visibility", "private keeps the archive from viewers, and the import guide lists the other words",
		spellings(map[apiv1.Visibility]string{
			apiv1.Visibility_VISIBILITY_PUBLIC:  "public 公开 公開 公开可见 所有人可见",
			apiv1.Visibility_VISIBILITY_PRIVATE: "private 私密 私有 不公开 不公開 仅自己可见",
		}),
	}
	copyrights = vocabulary[apiv1.Copyright]{
		"copyright", "write original or repost, or give every row one with --set copyright=VALUE",
		spellings(map[apiv1.Copyright]string{
			apiv1.Copyright_COPYRIGHT_UNSPECIFIED: "unspecified 0",
			apiv1.Copyright_COPYRIGHT_ORIGINAL:    "original 1 自制 原创",
			apiv1.Copyright_COPYRIGHT_REPOST:      "repost 2 转载 搬运",
		}),
	}
	answers = spellings(map[bool]string{true: "true t yes y 1 是", false: "false f no n 0 否"})
)

func (v vocabulary[T]) parse(text string) (T, error) {
	if strings.ContainsFunc(text, unicode.IsDigit) {
		if n, err := parseID(text); err == nil {
			text = fmt.Sprint(n)
		}
	}
	word := strings.TrimPrefix(normalize(text), v.prefix)
	// Punctuation is dropped from words, but "-1" and "!public" are not "1" and "public".
	if value, ok := v.words[word]; ok && !strings.ContainsAny(text[:1], "-!~") {
		return value, nil
	}
	return 0, fmt.Errorf("is not a %s; %s", v.prefix, v.advice)
}

// agree sets place, unless another column has said something else.
func (v vocabulary[T]) agree(place *T, text string) error {
	value, err := v.parse(text)
	if err != nil {
		return err
	}
	if *place != 0 && *place != value {
		return fmt.Errorf("disagrees with another column that gives the %s; correct one of them", v.prefix)
	}
	*place = value
	return nil
}

// translate turns a yes or a no into the flag's word, and leaves other text to the vocabulary.
func (f flag) translate(text string) string {
	switch yes, ok := answers[strings.ToLower(text)]; {
	case !ok:
		return text
	case yes:
		return f.yes
	}
	return f.no
}

func parseCover(text string) (string, error) {
	if strings.HasPrefix(text, "//") {
		return "https:" + text, nil
	}
	return text, nil
}
