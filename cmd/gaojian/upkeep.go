package main

type UpkeepCommands struct{}
