package main

import "github.com/topokeeper/topokeeper/cmd/topokeeper/internal/agent"

func acceptNFD(args []string) []string { return agent.TranslateNFD(rootCommand(), args) }
