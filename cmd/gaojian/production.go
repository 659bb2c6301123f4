package main

type ProductionCommands struct{}
