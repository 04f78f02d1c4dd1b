// Package release has no code. Its tests fail when something that a release offered is gone or has
// changed, and pass when something is added. They see the product as users do: the binary, the public
// packages and the chart. They have the build tag integration.
//
// testdata/released holds the baselines. `make baseline RELEASE=v1.2.0` extends them:
//
//	*.txt      one fact a line, such as a flag or a metric's label; recording only adds lines
//	api/       the public Go packages as declarations, for apidiff; recording replaces them
//	RELEASE/   that release's values.yaml, a config file with all its keys, and a state directory that it wrote
//
// To break a promise on purpose, delete its line.
package release
