package redact

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"regexp"
	"strconv"
	"testing"

	"github.com/shoenig/test/must"
)

func TestASecretGoesHoweverItIsQuoted(t *testing.T) {
	for _, secret := range []string{"Zq81mm", "päss-Wq7rtz", "x(Q!9$z#8)k", "postgres://app:Wq7rtz@db/app", "48151623", "glorp wibble snarfle"} {
		var text Text
		text.Hide("key=" + secret)
		text.Hide(secret)
		inJSON, err := json.Marshal("a\n" + secret)
		must.NoError(t, err)
		for _, form := range []string{secret, "[" + secret + "]", "x" + secret + "y", strconv.Quote(secret), string(inJSON), "u=" + url.PathEscape("/"+secret[len(secret)-6:])} {
			scrubbed := text.Scrub("before " + form + " after")
			must.StrHasPrefix(t, "before ", scrubbed)
			must.StrHasSuffix(t, " after", scrubbed)
			must.StrNotContains(t, scrubbed, secret[len(secret)-6:])
		}
	}
}

func TestATokenGoesWhenItsNameIsTheUsersText(t *testing.T) {
	var text Text
	text.Hide("{{ .SecretID }}")
	must.StrNotContains(t, text.Scrub(`"SecretID": "5d1c7f0e-93ab-4c21-8e55-0a6b2f9d3c47"`), "5d1c7f0e")
}

func TestNamesAndNomadsOwnWordsStay(t *testing.T) {
	var text Text
	text.HideFile("web.hcl", []byte(`# An unsupported remark.
job "storefront" {
  consraint = "allocation Zq81mm"
}`))
	const message = `storefront: unsupported argument "consraint" for the allocation`
	must.Eq(t, message, text.Scrub(message))
	must.StrHasPrefix(t, "[redacted ", text.Scrub("Zq81mm"))

	// This is HCL only by chance.
	text.HideFile("app.env", []byte("PIN=Vv93kk\n"))
	must.StrHasPrefix(t, "[redacted ", text.Scrub("Vv93kk"))
}

func TestASkeletonKeepsOnlyWhatIsKnown(t *testing.T) {
	var text Text
	output := "12.5 start storefront " + base64.StdEncoding.EncodeToString([]byte("Zq81mm")) + " qz7"
	must.Eq(t, output, text.Skeleton(output))
	text.Hide("Zq81mm")
	text.Allow("storefront")
	must.RegexMatch(t, regexp.MustCompile(`^12.5 start storefront \[redacted \w+] \[redacted \w+]$`), text.Skeleton(output))
}

func TestAUsersFileIsNotTrustedForHavingNoLongValue(t *testing.T) {
	var text Text
	text.FromUser()
	must.StrNotContains(t, text.Skeleton("# LOGIN = Zq81mm"), "Zq81mm")
}

func TestAPhraseOfShortWordsGoes(t *testing.T) {
	var text Text
	text.FromUser()
	text.Hide("A=1\nPHRASE=blue fox eats plums\n")
	must.RegexMatch(t, regexp.MustCompile(`^it is "\[redacted \w+]", said the fox$`), text.Scrub(`it is "blue fox eats plums", said the fox`))
}

func TestHCLKeepsNeitherBareValuesNorComments(t *testing.T) {
	var text Text
	file := []byte("# login Zq81first\nclient { /* Zq81second */\n  secretive = Zq81bare // Zq81third\n  broken = jsonencode(\n")
	text.HideFile("c1.hcl", file)
	must.RegexMatch(t, regexp.MustCompile(`^\nclient \{ \n  secretive = \[redacted \w+] \n  broken = jsonencode\(\n$`), text.ScrubHCL(file))
}
