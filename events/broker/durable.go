package broker

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/gaojian/gaojian/events/topicv1"
)

// Interactions and parked events exist only on the broker, so they must be on its disk before they are
// acknowledged. JetStream can only sync every message of every stream, which would cost the topics most of
// their speed. So clients' messages come to durableIn, and JetStream's replies to durableOut, where they wait for a sync.
const (
	durableIn  = "durable.in."
	durableOut = "durable.out."
	// maxUnsynced replies may wait. The sender of a further message gets none, and sends it again.
	maxUnsynced = 8 << 10
)

// syncProxy passes clients' messages to JetStream, and holds its replies back until the disk has the messages.
type syncProxy struct {
	conn    *nats.Conn
	dirs    []string // of those streams
	replies chan *nats.Msg
	synced  map[string]fileState // by path
}

type fileState struct {
	size     int64
	modified time.Time
}

func (b *Broker) openSyncProxy(conn *nats.Conn) (*syncProxy, error) {
	p := &syncProxy{conn: conn, replies: make(chan *nats.Msg, maxUnsynced)}
	for _, topic := range []topicv1.Topic{topicv1.InteractionsTopic, parkingTopic} {
		p.dirs = append(p.dirs, filepath.Join(b.Dir, server.JetStreamStoreDir, server.DEFAULT_GLOBAL_ACCOUNT, "streams", b.Names.Stream(topic)))
	}
	if _, err := conn.ChanSubscribe(durableOut+">", p.replies); err != nil {
		return nil, err
	}
	_, err := conn.Subscribe(durableIn+">", func(request *nats.Msg) {
		msg := &nats.Msg{Subject: strings.TrimPrefix(request.Subject, durableIn), Header: request.Header, Data: request.Data}
		if request.Reply != "" {
			msg.Reply = durableOut + request.Reply
		}
		_ = conn.PublishMsg(msg) // A sender that gets no reply sends again.
	})
	return p, err
}

// run passes replies on until ctx ends. All that wait share one sync.
func (p *syncProxy) run(ctx context.Context) {
	for {
		var replies []*nats.Msg
		select {
		case first := <-p.replies:
			replies = append(replies, first)
		case <-ctx.Done():
			return
		}
		for range len(p.replies) {
			replies = append(replies, <-p.replies)
		}
		err := p.sync()
		for _, reply := range replies {
			_ = p.conn.Publish(strings.TrimPrefix(reply.Subject, durableOut), answerTo(reply, err)) // A sender that gets no reply sends again.
		}
	}
}

// answerTo returns JetStream's reply, or a refusal if there was none or the sync failed.
func answerTo(reply *nats.Msg, syncErr error) []byte {
	if syncErr == nil && len(reply.Data) > 0 {
		return reply.Data
	}
	why := errors.New("the broker could not store the message on its disk; send it again")
	refusal, _ := json.Marshal(server.ApiResponse{Error: server.NewJSStreamStoreFailedError(why)}) // Strings and numbers cannot fail.
	return refusal
}

// sync forces to the disk each file that has changed since the last call. JetStream writes a message before it replies.
func (p *syncProxy) sync() error {
	now := map[string]fileState{}
	for _, dir := range p.dirs {
		// An absent directory would mean that JetStream keeps its files elsewhere, and that nothing is synced.
		if _, err := os.Stat(filepath.Join(dir, "msgs")); err != nil {
			return err
		}
		err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
			case entry.Name() == "obs": // the places of consumers, whose loss only repeats messages
				return fs.SkipDir
			default:
				now[path], err = p.syncIfChanged(path, entry)
			}
			if errors.Is(err, fs.ErrNotExist) { // Its messages have been consumed.
				return nil
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	p.synced = now
	return nil
}

func (p *syncProxy) syncIfChanged(path string, entry fs.DirEntry) (fileState, error) {
	info, err := entry.Info()
	if err != nil {
		return fileState{}, err
	}
	state := fileState{size: info.Size(), modified: info.ModTime()}
	before, known := p.synced[path]
	if !known {
		if err := syncPath(filepath.Dir(path), true); err != nil {
			return fileState{}, err
		}
	}
	if state != before {
		if err := syncPath(path, entry.IsDir()); err != nil {
			return fileState{}, err
		}
	}
	return state, nil
}

func syncPath(path string, isDir bool) error {
	access := os.O_RDONLY
	if runtime.GOOS == "windows" { // It syncs only what is open for writing, which a directory cannot be.
		if isDir {
			return nil
		}
		access = os.O_WRONLY
	}
	file, err := os.OpenFile(path, access, 0)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
