package main

import (
	"context"
	"errors"
	"log/slog"

	"github.com/gaojian/gaojian/server"
)

type serveCmd struct {
	server.Config `embed:""`

	Demo      bool   `help:"Fill an empty store with sample archives, and print what to try."`
	LogLevel  string `default:"info" enum:"debug,info,warn,error" help:"debug, info, warn or error."`
	LogFormat string `default:"text" enum:"text,json" help:"text or json."`
}

func (c *serveCmd) Run(e *env) error {
	if c.Demo && c.Home != "" {
		return errors.New("--demo fills a store, and a second site has none")
	}
	var level slog.Level
	if err := level.UnmarshalText([]byte(c.LogLevel)); err != nil {
		return err
	}
	options := &slog.HandlerOptions{Level: level}
	log := slog.New(slog.NewTextHandler(e.stderr, options))
	if c.LogFormat == "json" {
		log = slog.New(slog.NewJSONHandler(e.stderr, options))
	}

	defer server.ReserveHeap()()
	c.DataDir = e.dataDir
	instance, err := server.Open(e, c.Config, log)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(e)
	defer stop()
	if c.Demo {
		if err = showDemo(e, instance); err != nil {
			stop()
		}
	}
	return errors.Join(err, instance.Run(ctx))
}
