package main

type LegacyCommands struct{}
