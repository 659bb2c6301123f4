package legacy_test

import (
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/migrations/legacy"
	"github.com/gaojian/gaojian/migrations/legacy/sample"
)

func TestAdoptCutOverRollBackAndCutOverAgain(t *testing.T) {
	t.Parallel()
	archives, long := 3000, os.Getenv("GAOJIAN_TEST_LONG") != ""
	if long {
		archives = 1_000_000
	}
	r := newRig(t, testenv.MySQL(t), testenv.MySQLText(t, testenv.MySQL2Var))
	r.fill(archives)
	r.start(sample.Mapping, "--detach")
	r.await("a master", func(a *apiv1.Adoption) bool {
		return a.GetJob().GetDone() > 0 || a.GetPhase() == string(legacy.Following)
	})

	for _, step := range []struct{ command, sides string }{{"cutover", "LG"}, {"rollback", "GL"}, {"cutover", "LG"}} {
		stop, began := r.traffic(), time.Now()
		out := r.CLI("legacy", step.command)
		if !long {
			r.CLI("legacy", "verify")
		}
		testenv.Equal(t, "the sides that took writes around the "+step.command, stop(), step.sides)
		t.Logf("%s took %s; %s\n%s", step.command, time.Since(began), regexp.MustCompile(`\nprocess_resident_memory_bytes .*`).FindString(r.metrics()), out)
		r.agree()
	}

	r.CLI("legacy", "finish")
	if !long {
		r.Verify()
	}
	a := r.submit(7, "after the end")
	testenv.Equal(t, "a new aid has 31 bits", a.GetAid() <= idgen.MaxSigned32, true)
	contains(t, fmt.Sprint(r.db.QueryRowContext(t.Context(), "DELETE FROM archive LIMIT 1").Err()), "cut over to Gaojian")
	r.refused(r.startArgs(sample.Mapping), "can adopt no other")
}

func (r *rig) metrics() string {
	return r.REST(r.Token(auth.Principal{Role: auth.Admin}), "GET /metrics", "").Body
}

func TestWhatLegacyCannotExpressSurvivesARollback(t *testing.T) {
	r := quickRig(t)
	own := r.submit(9, "from before the adoption")
	r.fill(6) // all open
	r.start(sample.Mapping)
	contains(t, r.edit(1, `{"title": "too soon"}`).Body, "LEGACY_IS_MASTER")
	r.approve(own.GetAid())
	testenv.Eventually(t, func() error {
		_, err := r.Viewers.GetPublicArchive(t.Context(), &apiv1.GetPublicArchiveRequest{Id: "1"})
		return err
	})
	r.exec("UPDATE archive SET title = 'approved', note = 'unmapped'", "INSERT INTO archive_video (aid, index_order, filename) VALUES (5, 999, 'last')")
	r.CLI("legacy", "cutover")

	for aid := range int64(3) {
		r.mustEdit(aid+1, `{"title": "unapproved"}`)
	}
	r.do(4, "DELETE", "")
	r.do(4, "POST :purge", "{}")
	parts := r.get(5).GetParts()
	r.mustEdit(5, fmt.Sprintf(`{"parts": [{"filename": "last"}, {"filename": "new"}, {"cid": %d, "title": "moved"}]}`, parts[0].GetCid()))
	r.approve(5)
	r.do(6, "POST :lock", `{"reason": "why"}`)
	fresh := r.submit(7, "in review")
	r.holds("-1", "SELECT state FROM archive WHERE id = ?", fresh.GetAid())
	r.CLI("legacy", "rollback")
	r.holds("1 approved 0 unmapped,2 approved 0 unmapped,3 approved 0 unmapped,5 approved 0 unmapped,6 approved -4 unmapped",
		"SELECT GROUP_CONCAT(CONCAT_WS(' ', id, title, state, note) ORDER BY id) FROM archive WHERE id <= 6")
	r.holds("last,new,n5-1", "SELECT GROUP_CONCAT(filename ORDER BY index_order) FROM archive_video WHERE aid IN (4, 5)")

	version := r.get(1).GetVersion()
	r.exec("UPDATE archive SET note = 'touched'", "UPDATE archive SET only_self = 1 WHERE id = 2", "UPDATE archive SET title = 'legacy wins' WHERE id = 3",
		"DELETE FROM archive WHERE id = 5", "INSERT INTO archive (mid, title, content, tag, state, note) VALUES (7, 'next id', '', '', 0, '')",
		"INSERT INTO archive_video (aid, index_order, filename) SELECT MAX(id), 1, 'next cid' FROM archive")
	r.CLI("legacy", "cutover")
	summary := func(aid int64) string {
		a := r.get(aid)
		return fmt.Sprint(a.GetTitle(), " ", a.GetState(), " ", a.GetVisibility(), " live:", a.GetLiveRevision() > 0, a.GetLockReason())
	}
	for aid, want := range map[int64]string{
		1: "unapproved STATE_IN_REVIEW VISIBILITY_PUBLIC live:true", 2: "unapproved STATE_IN_REVIEW VISIBILITY_PRIVATE live:true",
		3: "legacy wins STATE_OPEN VISIBILITY_PUBLIC live:true", 5: "approved STATE_DELETED VISIBILITY_PUBLIC live:true", 6: "approved STATE_LOCKED VISIBILITY_PUBLIC live:truewhy",
	} {
		testenv.Equal(t, "archive "+id(aid), summary(aid), want)
	}
	testenv.Equal(t, "the version after an echo", r.get(1).GetVersion(), version)
	for range 10 { // Legacy has issued the ids that followed ours.
		r.submit(8, "no clash")
	}
	r.holds("20", "SELECT COUNT(*) FROM archive_video JOIN archive ON archive.id = aid WHERE title = 'no clash'")
	contains(t, r.CLI("legacy", "verify"), "0 differ")
	r.Verify()
}

func TestProblemsBlockTheCutOverAndVerifyFindsDamage(t *testing.T) {
	r := quickRig(t)
	r.fill(6)
	r.exec("UPDATE archive SET title = ' ' WHERE id = 2")
	contains(t, r.CLI("legacy", "draft", "--from", r.url), "category_id: typeid", `unknown: ["0"]`, `# - "archive.only_self"  # tinyint`)
	r.refused(r.startArgs(""), "listed as unknown", "legacy draft")
	r.start(sample.Mapping)
	r.exec("UPDATE archive SET state = -77 WHERE id = 1")
	r.refused([]string{"legacy", "cutover"}, "2 archives cannot be carried")
	contains(t, r.CLI("legacy", "problems"), `1: archive.state "-77" is not among`, "2: title must not be empty")
	testenv.Equal(t, "the state of a row that cannot be mapped", r.get(1).GetState(), apiv1.State_STATE_LOCKED)

	r.exec("UPDATE archive SET state = 0 WHERE id = 1")
	r.refused([]string{"legacy", "waive", "3"}, "no problem")
	r.CLI("legacy", "waive", "2")
	r.exec("UPDATE archive SET state = -78 WHERE id = 2")
	r.refused([]string{"legacy", "cutover"}, "1 archives cannot be carried") // The waiver was for another cause.
	r.CLI("legacy", "waive", "2")
	r.db.SetMaxOpenConns(1)
	r.exec("SET sql_log_bin = 0", "UPDATE archive SET title = 'unlogged' WHERE id = 3", "DELETE FROM archive WHERE id = 4", "UPDATE archive_video SET duration = 1 WHERE aid = 5",
		"INSERT INTO archive (id, mid, title, content, tag, state, note) VALUES (9, 7, 'unlogged', '', '', 0, '')", "SET sql_log_bin = 1")
	r.refused([]string{"legacy", "verify"}, "3 differs in title\n4 is only here\n5 differs in parts\n9 is only in legacy\n", "4 differ, 1 are waived")
	r.CLI("legacy", "cutover")
	contains(t, r.CLI("legacy", "verify"), "0 differ, 1 are waived")
	testenv.Equal(t, "the state of a mended row", r.get(1).GetState(), apiv1.State_STATE_OPEN)
}

func TestIDsRollOutOnceTheColumnsAreWide(t *testing.T) {
	r := quickRig(t)
	r.fill(6)
	r.exec("CREATE TABLE reply (id INT PRIMARY KEY, oid INT UNSIGNED, about INT, likes INT, archive_id BIGINT, FOREIGN KEY (about) REFERENCES archive (id))",
		"INSERT INTO archive (id, mid, title, content, tag, state, note) VALUES (2000000000, 7, 'gone', '', '', 0, '')", "DELETE FROM archive WHERE id = 2000000000")
	audit := r.TryCLI("legacy", "audit", "--from", r.url, "--json")
	testenv.Equal(t, "the audit", strings.TrimSpace(audit.Stdout),
		`{"archive.id":"int","archive_video.aid":"int","archive_video.id":"int","reply.about":"int","reply.oid":"int unsigned"}`)
	r.start(sample.Mapping + "  - reply\n")
	r.refused([]string{"legacy", "ids", "--percent", "1"}, "overflow [archive.id archive_video.id archive_video.aid]")

	r.exec("DROP TABLE reply", "ALTER TABLE archive MODIFY id BIGINT AUTO_INCREMENT", "ALTER TABLE archive_video MODIFY id BIGINT AUTO_INCREMENT, MODIFY aid BIGINT NOT NULL")
	r.CLI("legacy", "cutover")

	wide := func(mid idgen.MID) bool {
		a := r.submit(mid, "new")
		isWide := a.GetAid() > idgen.MaxUnsigned32
		testenv.Equal(t, "the cid is as wide as the aid", a.GetParts()[0].GetCid() > idgen.MaxUnsigned32, isWide)
		testenv.Equal(t, "the aid is above legacy's", a.GetAid() > 2000000000, true)
		return isWide
	}
	testenv.Equal(t, "wide at first", wide(7), false)
	testenv.Eventually(t, func() error {
		if text := r.metrics(); !strings.Contains(text, `gaojian_narrow_ids_left{space="aid"} 1.4748`) {
			return fmt.Errorf("the gauge is not in %s", text)
		}
		return nil
	})
	r.CLI("legacy", "ids", "--percent", "0", "--mids", "7")
	testenv.Equal(t, "wide by the list", [2]bool{wide(7), wide(8)}, [2]bool{true, false})
	r.CLI("legacy", "ids", "--percent", "50")
	chosen := 0
	for mid := range idgen.MID(60) {
		if wide(mid + 1) {
			chosen++
		}
	}
	testenv.Equal(t, "about half are wide", chosen > 18 && chosen < 42, true)
	r.CLI("legacy", "ids", "--percent", "0")
	testenv.Equal(t, "wide after the reversal", wide(7), false)
	r.agree()
}

const otherMapping = `
time_zone: "+08:00"
tag_separator: "|"
archive:
  table: 稿件
  columns: {aid: gid, mid: author, title: name, description: intro, tags: labels, state: stage, visibility: secret,
    created_at: added, published_at: online, publish_at: timer, deleted: removed_at, counts.view: plays}
  codes:
    state: {open: [live], in_review: [checking, ""], rejected: [refused], locked: [banned], scheduled: [waiting]}
    visibility: {public: [0], private: [1]}
video:
  table: clip
  columns: {cid: clip_no, aid: gid, filename: file, deleted: gone}
  codes:
    deleted: {no: [N], yes: [Y]}
ignore: [稿件.extra]
`

func TestAnotherSchemaWorksByMappingAlone(t *testing.T) {
	r := quickRig(t)
	r.exec(`CREATE TABLE 稿件 (labels VARCHAR(200), gid INT UNSIGNED AUTO_INCREMENT PRIMARY KEY, author INT UNSIGNED NOT NULL, name VARCHAR(20) NOT NULL, intro TEXT,
			stage ENUM('checking', 'live', 'refused', 'banned', 'waiting'), secret BIT NOT NULL DEFAULT 0, added DATETIME(3) NOT NULL, online DATETIME, timer DATETIME,
			removed_at DATETIME, plays INT UNSIGNED, extra INT NOT NULL DEFAULT 5) CHARACTER SET utf8mb3`,
		"CREATE TABLE clip (clip_no INT UNSIGNED AUTO_INCREMENT PRIMARY KEY, gid INT UNSIGNED NOT NULL, file VARCHAR(50), gone ENUM('N', 'Y') NOT NULL, KEY (gid)) CHARACTER SET utf8mb3",
		"INSERT INTO 稿件 (gid, author, name, stage, added, online, labels, plays) VALUES (3000000000, 4000000000, '东方', 'live', '2020-01-01 08:00:00.250', '2020-01-02 00:00:00', 'a,b|c', 12)",
		"INSERT INTO clip VALUES (3500000000, 3000000000, 'a.flv', 'N'), (3500000001, 3000000000, NULL, 'Y')")
	r.refused(r.startArgs(strings.NewReplacer("aid: gid, mid", "aid: author, mid", "intro", "absent").Replace(otherMapping)), `no column "absent"`, "primary or unique key")
	r.start(otherMapping)
	r.exec("INSERT INTO 稿件 (author, name, added) VALUES (1, 'nulls', NOW())", "INSERT INTO 稿件 (author, name, added, stage, removed_at) VALUES (1, 'removed', NOW(), 'live', NOW())",
		"INSERT INTO 稿件 (author, name, added, stage, timer) VALUES (1, 'later', NOW(), 'waiting', '2999-01-01')")
	contains(t, r.CLI("legacy", "verify"), "Compared 4 archives: 0 differ")
	const first = 3000000000
	a := r.get(first)
	testenv.Equal(t, "the first archive", fmt.Sprintln(a.GetMid(), a.GetTitle(), a.GetTags(), a.GetCreatedAt().AsTime(), a.GetCounts().GetView(), len(a.GetParts()), a.GetParts()[0].GetCid()),
		"4000000000 东方 [a,b c] 2020-01-01 00:00:00.25 +0000 UTC 12 1 3500000000\n")
	testenv.Equal(t, "the states", fmt.Sprint(r.get(first+1).GetState(), r.get(first+2).GetState(), r.get(first+3).GetState()), "STATE_IN_REVIEW STATE_DELETED STATE_SCHEDULED")
	r.CLI("legacy", "cutover")

	fresh := r.submit(7, "新")
	r.approve(fresh.GetAid())
	r.holds(r.get(fresh.GetAid()).GetPublishedAt().AsTime().Add(8*time.Hour).Format(time.DateTime)+" live", "SELECT CONCAT(online, ' ', stage) FROM 稿件 WHERE gid > ?", first+3)
	r.do(first+2, "POST :restore", "{}")
	r.holds("checking", "SELECT stage FROM 稿件 WHERE gid = ? AND removed_at IS NULL AND intro IS NULL", first+2)
	r.REST(r.Token(auth.Principal{Role: auth.Service}), "POST /v1/interactions", fmt.Sprintf(`{"batch_id": "b", "interactions": [{"aid": %d, "kind": "KIND_VIEW", "delta": 3}]}`, first))

	r.mustEdit(first, `{"title": "🎉", "parts": [{"filename": "b.flv"}]}`)
	r.approve(first)
	r.do(first, "POST :lock", "{}")
	r.holds("东方 banned", "SELECT CONCAT(name, ' ', stage) FROM 稿件 WHERE gid = ?", first)
	r.refused([]string{"legacy", "rollback"}, "1 archives cannot be carried")
	contains(t, r.CLI("legacy", "problems"), "3000000000: legacy refuses it", "'name'")
	r.mustEdit(first, `{"title": "mended"}`)
	r.approve(first)
	r.holds("mended 15", "SELECT CONCAT(name, ' ', plays) FROM 稿件 WHERE gid = ?", first)
	r.CLI("legacy", "rollback")
	r.holds("Y,Y,N", "SELECT GROUP_CONCAT(gone ORDER BY clip_no) FROM clip WHERE gid = ?", first)
	r.exec("UPDATE 稿件 SET secret = 1, plays = 20")
	r.CLI("legacy", "cutover")
	testenv.Equal(t, "after the second cut-over", fmt.Sprint(r.get(first).GetVisibility(), r.get(first).GetCounts().GetView()), "VISIBILITY_PRIVATE 20")
	r.CLI("legacy", "verify")
	r.Verify()
}

func TestATableNamedLikeTheImportFieldsNeedsNoMapping(t *testing.T) {
	for name, stateColumn := range map[string]string{"with a state": ", state VARCHAR(20) NOT NULL DEFAULT 'open'", "with none": ""} {
		t.Run(name, func(t *testing.T) {
			r := quickRig(t)
			r.exec("CREATE TABLE archive (aid BIGINT PRIMARY KEY, mid BIGINT NOT NULL, title TEXT NOT NULL, tags JSON, parts JSON, duration_seconds INT, published_at BIGINT"+stateColumn+")",
				`INSERT INTO archive (aid, mid, title, tags, parts, published_at) VALUES (115316516593368, 1, 'old', '["a", "b"]', '[{"title": "P1"}]', 1700000000000)`)
			r.start("")
			old := r.get(115316516593368)
			testenv.Equal(t, "the archive", fmt.Sprintln(old.GetState(), old.GetTags(), old.GetParts()[0].GetTitle(), old.GetPublishedAt().GetSeconds()), "STATE_OPEN [a b] P1 1700000000\n")
			r.CLI("legacy", "cutover")

			visible := "SELECT COALESCE(GROUP_CONCAT(title ORDER BY title DESC), '') FROM archive"
			if stateColumn != "" {
				visible += " WHERE state = 'open'"
			}
			r.submit(1, "unapproved")
			approved := r.submit(1, "approved")
			testenv.Equal(t, "the aid is wide, like legacy's", approved.GetAid() > idgen.MaxUnsigned32, true)
			r.approve(approved.GetAid())
			r.holds("old,approved", visible)
			r.mustEdit(old.GetAid(), `{"visibility": "VISIBILITY_PRIVATE"}`)
			r.CLI("legacy", "rollback")
			r.holds("approved", visible)
			r.CLI("legacy", "cutover")
			testenv.Equal(t, "the state of the private archive", r.get(old.GetAid()).GetState(), apiv1.State_STATE_OPEN)
			r.CLI("legacy", "verify")
		})
	}
}

func TestAnotherServerIsAdoptedOnlyIfTheDatabaseHasMoved(t *testing.T) {
	r := quickRig(t)
	r.fill(3)
	r.start(sample.Mapping)
	r.CLI("jobs", "cancel", "legacy")
	r.await("the job to stop", func(a *apiv1.Adoption) bool { return a.GetJob().GetStatus() == apiv1.JobStatus_JOB_STATUS_CANCELLED })

	elsewhere, err := url.Parse(r.url)
	testenv.OK(t, err)
	elsewhere.Host = testenv.NewProxy(t, elsewhere.Host).Addr()
	r.url = elsewhere.String()
	r.refused(r.startArgs(sample.Mapping), "--moved")
	r.start(sample.Mapping, "--moved")
	r.CLI("legacy", "verify")
}
