package web

import (
	"fmt"

	"github.com/gaojian/gaojian/command/content"
)

// labels puts the API's names in the words of the pages.
var labels = withContentLabels(map[string]phrase{
	"STATE_OPEN": "Published", "STATE_PROCESSING": "Processing", "STATE_IN_REVIEW": "In review", "STATE_SCHEDULED": "Scheduled",
	"STATE_REJECTED": "Rejected", "STATE_FAILED": "Failed", "STATE_LOCKED": "Locked", "STATE_DELETED": "In the trash", "STATE_DRAFT": "Draft",

	"TAB_ALL": "All", "TAB_IN_PROGRESS": "In progress", "TAB_PUBLISHED": "Published", "TAB_FAILED": "Needs attention", "TAB_TRASH": "Trash",
	"TAB_DRAFT": "Drafts",

	"VISIBILITY_PUBLIC": "Public", "VISIBILITY_PRIVATE": "Private",
	"COPYRIGHT_UNSPECIFIED": "Not stated", "COPYRIGHT_ORIGINAL": "Original", "COPYRIGHT_REPOST": "Repost",

	"STEP_STATUS_BLOCKED": "Not started", "STEP_STATUS_WAITING": "Waiting", "STEP_STATUS_RUNNING": "Running",
	"STEP_STATUS_BACKING_OFF": "Will retry", "STEP_STATUS_FAILED": "Failed", "STEP_STATUS_REJECTED": "Rejected", "STEP_STATUS_PASSED": "Passed",
	"STEP_STATUS_SKIPPED": "Skipped", "STEP_STATUS_UNCHANGED": "Unchanged", "STEP_STATUS_SUPERSEDED": "Superseded",

	"JOB_STATUS_RUNNING": "Running", "JOB_STATUS_PAUSED": "Paused", "JOB_STATUS_CANCELLING": "Cancelling",
	"JOB_STATUS_DONE": "Done", "JOB_STATUS_FAILED": "Failed", "JOB_STATUS_CANCELLED": "Cancelled",

	"SHARD_HEALTH_OK": "Healthy", "SHARD_HEALTH_FENCED": "Cutting over", "SHARD_HEALTH_DOWN": "Down",

	"parts": "Parts", "visibility": "Visibility", "publish_at": "Schedule", "reason": "Reason", "query": "Search", "name": "Name",

	"submitted": "Submitted", "imported": "Imported", "edited": "Edited", "edit_discarded": "Edit discarded", "approved": "Approved",
	"rejected": "Rejected", "released": "Schedule ended", "rescheduled": "Rescheduled", "visibility_changed": "Visibility changed",
	"locked": "Locked", "unlocked": "Unlocked", "deleted": "Moved to the trash", "restored": "Restored", "progressed": "Production moved on",
	"resubmitted": "Resubmitted", "step_failed": "A step failed", "ready_for_review": "Ready for review", "production_finished": "Production finished",
	"drafted": "Draft begun", "produced": "Results stored",
	"counts.view": "Views", "counts.like": "Likes", "counts.coin": "Coins", "counts.favorite": "Favorites", "counts.share": "Shares",
	"counts.reply": "Comments", "counts.danmaku": "Danmaku",

	"creator": "Creator", "reviewer": "Reviewer", "admin": "Admin", "staff": "Staff", "worker": "Worker", "review": "Review", "upload": "Upload",

	"created_at desc": "Newest first", "created_at asc": "Oldest first", "published_at desc": "Latest published", "view desc": "Most viewed",
	"like desc": "Most liked", "coin desc": "Most coins", "favorite desc": "Most favorited", "share desc": "Most shared",
	"reply desc": "Most comments", "danmaku desc": "Most danmaku",
})

func withContentLabels(all map[string]phrase) map[string]phrase {
	for _, f := range content.Fields {
		all[string(f.Name)] = phrase(f.Label)
	}
	return all
}

// tone returns the class that colours a status.
func tone(status fmt.Stringer) string {
	switch status.String() {
	case "STATE_OPEN", "STEP_STATUS_PASSED", "JOB_STATUS_DONE", "SHARD_HEALTH_OK":
		return "good"
	case "STATE_PROCESSING", "STATE_SCHEDULED", "STEP_STATUS_RUNNING", "JOB_STATUS_RUNNING":
		return "busy"
	case "STATE_IN_REVIEW", "STEP_STATUS_WAITING", "STEP_STATUS_BACKING_OFF", "JOB_STATUS_PAUSED", "SHARD_HEALTH_FENCED":
		return "wait"
	case "STATE_REJECTED", "STATE_FAILED", "STATE_LOCKED", "STEP_STATUS_FAILED", "STEP_STATUS_REJECTED", "JOB_STATUS_FAILED", "SHARD_HEALTH_DOWN":
		return "bad"
	default:
		return "plain"
	}
}
