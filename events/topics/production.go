package topics

import (
	"google.golang.org/protobuf/proto"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/content"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/events/topicv1"
)

func (c Change) production(texts eventlog.Texts) (kind topicv1.Type, _ proto.Message, err error) {
	if c.step != nil {
		return topicv1.TypeStepChanged, c.stepChange(), nil
	}
	a, purged := archive.Archive{AID: c.AID, State: c.after}, c.Purges() || c.Lacks(topicv1.ProductionTopic, texts)
	if !purged {
		if a, err = archive.Load(c.AID, c.after, texts); err != nil {
			return "", nil, err
		}
	}
	v := a.OwnerView(archive.Counts{})
	data := content.Copy(&topicv1.ProductionArchive{
		Aid: v.GetAid(), Bvid: v.GetBvid(), Mid: v.GetMid(), Version: v.GetVersion(), Channel: v.GetChannel(),
		State: topicv1.State(v.GetState()), Revision: v.GetRevision(), LiveRevision: v.GetLiveRevision(),
		Private: a.Private(), PublishAt: v.GetPublishAt(), CreatedAt: v.GetCreatedAt(), PublishedAt: v.GetPublishedAt(),
		RejectReason: v.GetRejectReason(), LockReason: v.GetLockReason(),
		FailedStep: v.GetFailure().GetStep(), FailureReason: v.GetFailure().GetReason(),
		Cause: causeOf(c.event), Actor: string(c.Actor), ChangedFields: archive.ChangedFields(c.event), Purged: purged,
	}, v)
	for _, p := range v.GetParts() {
		data.Parts = append(data.Parts, &topicv1.ProductionPart{
			Cid: p.GetCid(), Filename: p.GetFilename(), Title: p.GetTitle(), DurationSeconds: p.GetDurationSeconds(), Media: mediaOf(p.GetMedia()),
		})
	}
	return productionType(data.GetCause()), data, nil
}

func (c Change) stepChange() *topicv1.StepChange {
	data := &topicv1.StepChange{
		Aid: int64(c.AID), Bvid: c.AID.BVID(), Mid: c.step.GetMid(), Revision: c.step.GetRevision(), Flow: c.step.GetFlow(), Actor: string(c.Actor),
	}
	tasks := c.step.GetTasks()
	if plan := c.step.GetPlan(); plan != nil {
		tasks = plan.GetTasks()
	}
	for _, t := range tasks {
		data.Tasks = append(data.Tasks, &topicv1.Task{Step: t.GetStep(), Cid: t.GetCid(), Status: topicv1.StepStatus(t.GetStatus()), Attempts: t.GetAttempts()})
	}
	return data
}

func productionType(cause topicv1.Cause) topicv1.Type {
	switch cause {
	case topicv1.Cause_CAUSE_SUBMIT:
		return topicv1.TypeSubmitted
	case topicv1.Cause_CAUSE_IMPORT:
		return topicv1.TypeImported
	case topicv1.Cause_CAUSE_EDIT, topicv1.Cause_CAUSE_DISCARD_EDIT, topicv1.Cause_CAUSE_RESCHEDULE, topicv1.Cause_CAUSE_VISIBILITY:
		return topicv1.TypeEdited
	case topicv1.Cause_CAUSE_APPROVAL, topicv1.Cause_CAUSE_REJECTION:
		return topicv1.TypeReviewed
	case topicv1.Cause_CAUSE_PURGE:
		return topicv1.TypePurged
	default:
		return topicv1.TypeStateChanged
	}
}
