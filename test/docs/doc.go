// Package docs has no code. Its tests check the manual's links, and that its generated pages are current.
// With -update they rewrite those pages.
package docs

//go:generate go test . -run IsCurrent -update
