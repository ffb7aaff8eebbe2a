package redact

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/shoenig/test/must"
)

// Every secret here has "s3cr" at its start and at its end.
const (
	token = "s3cr0000-1111-2222-3333-44445555s3cr"
	cut   = "-----BEGIN EC PRIVATE KEY-----\ns3crAAAAAAAAAAAAAAAAAAAA\nBBBBBBBB+/BBBBBBBBBBs3cr"
	pem   = cut + "\n-----END EC PRIVATE KEY-----"
)

var secret = []string{
	`token = "` + token + `"`,
	"server {\nencrypt    = \"s3cr/AAAA+s3cr==\"\n}",
	`env { DB_PASSWORD = "s3cr & \"more\" (s3cr)" }`,
	`password = "s3cr"`,
	`env = { "API_KEY" = "s3cr s3cr" }`,
	`{"SecretID":"` + token + `","Name":"c1"}`,
	`{"Header": {"X-Nomad-Token": ["` + token + `"]}}`,
	`{"password": "s3cr, s3cr"}`,
	`[DEBUG] http: request: token=` + token + ` path=/v1/jobs`,
	`[WARN] bad token: password=s3cr-s3cr`,
	`export DB_PASSWORD='s3cr s3cr'`,
	"X-Nomad-Token: " + token,
	`token: "` + token + `"`,
	"Authorization: Bearer " + token,
	"Secret ID    = " + token,
	"nomad job run -token " + token + " web.hcl",
	"identity:\neyJs3crAAAAAA.eyJzdWIiOiJ4In0.AAAAAAAAs3cr",
	"vault:\nhvs.s3crAAAAAAAAAAAAAAAAAAAAs3cr",
	"key = <<EOT\n" + pem + "\nEOT",
	cut,
	fmt.Sprint(map[string]string{"A": "b", "DB_PASSWORD": "s3cr$&s3cr", "VAULT_TOKEN": token}),
	fmt.Sprint(map[string][]string{"X-Nomad-Token": {token}}),
	fmt.Sprintf("%+v %#[1]v", struct{ SecretID string }{token}),
}

func inJSON(t *testing.T, text string) string {
	t.Helper()
	encoded, err := json.Marshal(map[string]any{"Data": text, "More": []any{text, 1}})
	must.NoError(t, err)
	return strings.ReplaceAll(string(encoded), `\u0026`, "&")
}

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

func mustKeepShape(t *testing.T, text string) {
	t.Helper()
	got := String(text)
	must.ValidJSON(t, got)
	must.Eq(t, jsonString.ReplaceAllString(text, `""`), jsonString.ReplaceAllString(got, `""`))
}

func TestSecretsDisappear(t *testing.T) {
	for _, text := range secret {
		for _, form := range []string{text, inJSON(t, text)} {
			got := String(form)
			must.StrNotContains(t, got, "s3cr")
			must.Eq(t, got, String(got), must.Sprint("a stand-in is left alone"))
			if json.Valid([]byte(form)) {
				mustKeepShape(t, form)
			}
		}
	}
}

func TestStandInsCanBeCompared(t *testing.T) {
	standIn := func(text string) string { return regexp.MustCompile(`\[redacted \w+]`).FindString(String(text)) }
	must.Eq(t, standIn(`{"Token":"`+token+`"}`), standIn("NOMAD_TOKEN="+token))
	must.NotEq(t, standIn("token=one-secret"), standIn("token=another"))
}

func TestHarmlessTextStays(t *testing.T) {
	for _, text := range []string{
		`{"ID":"0f3c9a52-1111-2222-3333-444455556666","VaultToken":"","Token":null,"Secrets":[],"MaxToken":1234567,"Key":"web-frontend"}`,
		`{"Args":["token=","password=[","x"],"secret=":"abcdefgh"}`,
		`token = "${NOMAD_META_token}"`,
		`password = {{ .Data.password }}`,
		`[WARN] nomad.client: node registration without introduction token: enforcement_level=warn node_id=abcdef`,
		`[INFO] nomad.keyring: initialized keyring: key_id=0f3c9a52`,
		"NOMAD_SECRETS_DIR=/secrets/folder",
		`chroot_env { "/etc/passwd" = "/etc/passwd" }`,
		"-----BEGIN CERTIFICATE-----\nAAAAAAAAAAAAAAAAAAAA\n-----END CERTIFICATE-----",
	} {
		must.Eq(t, text, String(text))
	}
}

// A history that redaction had broken could not be judged.
func TestJSONKeepsItsShape(t *testing.T) {
	ngrams := []string{"", "token", "token=", "token: ", `token="`, `token":"`, `token=\"`, "token='", "token=[", `"`, `\`, "'", "\n", "abcdefgh", cut, pem[len(cut):]}
	for _, a := range ngrams {
		for _, b := range ngrams {
			for _, c := range ngrams {
				text, err := json.Marshal([]any{a + b + c, map[string]any{a + b: c, b: []string{c, a}}})
				must.NoError(t, err)
				mustKeepShape(t, string(text))
			}
		}
	}
}
