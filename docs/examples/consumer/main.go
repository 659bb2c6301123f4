// Consumer follows the public topic and prints what opens, changes and closes.
//
//	GAOJIAN_TOKEN=$(gaojian token --role subscriber --subject search) go run ./docs/examples/consumer
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"

	"github.com/gaojian/gaojian/events/subscriber"
	"github.com/gaojian/gaojian/events/topicv1"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	sub, err := subscriber.New(subscriber.Config{URL: os.Getenv("NATS_URL"), Token: os.Getenv("GAOJIAN_TOKEN"), Group: "search"})
	if err != nil {
		return err
	}
	defer sub.Close()

	return sub.Run(ctx, topicv1.PublicTopic, subscriber.Dispatch(
		subscriber.On(func(_ context.Context, e subscriber.Event[*topicv1.PublicArchive]) error {
			_, err := fmt.Printf("index  %s %q\n", e.Data.GetBvid(), e.Data.GetTitle())
			return err
		}),
		subscriber.On(func(_ context.Context, e subscriber.Event[*topicv1.ClosedArchive]) error {
			_, err := fmt.Printf("remove %s\n", e.Data.GetBvid())
			return err
		}),
	))
}
