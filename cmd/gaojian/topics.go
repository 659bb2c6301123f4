package main

type TopicCommands struct{}
