package main

type BulkCommands struct{}
