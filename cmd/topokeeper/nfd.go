package main

// acceptNFD returns the arguments that follow the program's name.
func acceptNFD(args []string) []string { return args[1:] }
