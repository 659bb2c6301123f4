// Library is another team's program, in a module of its own. It hears of an
// open archive on the broker, and then asks the API for it.
//
//	library SERVER ADMIN_TOKEN BROKER SUBSCRIBER_TOKEN
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/events/subscriber"
	"github.com/gaojian/gaojian/events/topicv1"
)

func main() {
	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	defer stop()
	conn := must(client.Dial(os.Args[1], client.Options{Token: os.Args[2]}))
	group := must(subscriber.New(subscriber.Config{URL: os.Args[3], Token: os.Args[4], Group: "search"}))

	err := group.Run(ctx, topicv1.PublicTopic, subscriber.Dispatch(
		subscriber.On(func(ctx context.Context, e subscriber.Event[*topicv1.PublicArchive]) error {
			archive := must(apiv1.NewArchiveServiceClient(conn).GetArchive(ctx, &apiv1.GetArchiveRequest{Id: e.Data.GetBvid()}))
			if archive.GetAid() != e.Data.GetAid() {
				log.Fatalf("heard of %d, and got %d", e.Data.GetAid(), archive.GetAid())
			}
			fmt.Println("heard of and read", archive.GetBvid(), archive.GetTitle())
			os.Exit(0)
			return nil
		}),
	))
	log.Fatalf("heard of no archive: %v", err)
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
