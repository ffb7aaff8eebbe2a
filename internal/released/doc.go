// Package released has no code. Its tests hold today's tree to what has been released: the names
// that users' programs rely on, and the files that users have stored.
//
// testdata/names.txt lists the names. A release adds its new ones with
//
//	go test ./internal/released -run Names -update
//
// and a name leaves the list only with an upgrade step in CHANGELOG.md. The other files in
// testdata were written by commit 04e930c, and never change.
package released
