// Package deploy has no code. Its tests hold the files beside it to the program that they deploy.
// Those that need helm are in test/integration/chart.
package deploy

//go:generate kustomize/render
