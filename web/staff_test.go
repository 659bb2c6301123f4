package web_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/testenv"
)

func (p page) lacks(texts ...string) page {
	p.t.Helper()
	for _, text := range texts {
		if strings.Contains(p.body, text) {
			p.t.Errorf("%s has %q", p.url, text)
		}
	}
	return p
}

func TestWhatStaffDidAsACreatorSeesIt(t *testing.T) {
	t.Parallel()
	s := start(t)
	owner, operator, judge := s.signIn(creator(1)), s.signIn(admin), s.signIn(reviewer)
	press := func(v *visitor, id, button string) page {
		path := "/studio/archives/" + id
		return v.post(path+"/"+button, v.get("/studio?mid=1").fields("version", fmt.Sprint(s.archive(id).GetVersion()), "back", ""))
	}

	removed := s.submit(1, "Removed")
	judge.post("/review/"+removed, judge.get("/review/"+removed).fields("verdict", "VERDICT_APPROVE")).is(http.StatusOK)
	press(operator, removed, "delete").is(http.StatusOK, "/restore")
	owner.get("/studio/archives/"+removed+"/history").is(http.StatusOK, "<span>Staff</span>").lacks("Reviewer", "Admin", " ann<")
	judge.get("/studio/archives/"+removed+"/history").is(http.StatusOK, "Reviewer ann")
	owner.get("/studio/archives/"+removed).is(http.StatusOK, "Staff removed this video", "/purge").lacks("/restore", " ann<")
	press(owner, removed, "restore").is(http.StatusForbidden, `role="alert"`, "only staff can restore it")

	// A lock needs no reason, and the state of an archive in the trash does not show it.
	locked := s.submit(1, "Locked")
	_, err := s.Archives.LockArchive(s.As(reviewer.Role), &apiv1.LockArchiveRequest{Id: locked})
	testenv.OK(t, err)
	press(owner, locked, "delete").is(http.StatusOK, "/restore", "until staff unlock it").lacks("/purge", "will be deleted for good")
	press(owner, locked, "purge").is(http.StatusBadRequest, `role="alert"`, "until staff unlock it")
	owner.get("/studio?tab=trash").is(http.StatusOK, "Removed by staff", "pick-"+locked).lacks("pick-" + removed)
	operator.get("/studio/archives/"+locked).is(http.StatusOK, "/unlock").lacks("/purge")
	press(judge, locked, "unlock").is(http.StatusOK)
	owner.get("/studio/archives/"+locked).is(http.StatusOK, "/purge")

	owner.header.Set("Accept-Language", "zh-CN")
	press(owner, removed, "restore").is(http.StatusForbidden, "只有平台工作人员才能恢复")
}
