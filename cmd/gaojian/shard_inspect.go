package main

type ShardInspectCommands struct{}
