package main

type WebCommands struct{}
