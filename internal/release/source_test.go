package release

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"github.com/shoenig/test/must"
)

func signingKey(t *testing.T) (key *openpgp.Entity, public string) {
	t.Helper()
	key, err := openpgp.NewEntity("test", "", "", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
	must.NoError(t, err)
	var text strings.Builder
	w, err := armor.Encode(&text, openpgp.PublicKeyType, nil)
	must.NoError(t, err)
	must.NoError(t, key.Serialize(w))
	must.NoError(t, w.Close())
	return key, text.String()
}

func zipped(t *testing.T, program string) string {
	t.Helper()
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	file, err := w.Create("nomad")
	must.NoError(t, err)
	_, err = io.WriteString(file, program)
	must.NoError(t, err)
	must.NoError(t, w.Close())
	return archive.String()
}

// published returns the files of release 1.11.3 as a release site has them.
func published(t *testing.T, key *openpgp.Entity, program string) map[string]string {
	t.Helper()
	archive := zipped(t, program)
	sums := fmt.Sprintf("%x  nomad.zip\n", sha256.Sum256([]byte(archive)))
	var signature strings.Builder
	must.NoError(t, openpgp.DetachSign(&signature, key, strings.NewReader(sums), nil))
	return map[string]string{
		"nomad.zip": archive, "nomad_SHA256SUMS": sums, "nomad_SHA256SUMS.sig": signature.String(),
		"index.json": fmt.Sprintf(`{"name": "nomad", "version": "1.11.3", "shasums": "nomad_SHA256SUMS", "shasums_signature": "nomad_SHA256SUMS.sig",
			"builds": [{"os": %q, "arch": %q, "filename": "nomad.zip", "url": "/nomad/1.11.3/nomad.zip"}]}`, runtime.GOOS, runtime.GOARCH),
	}
}

func site(t *testing.T, files map[string]string, publicKey string) HashiCorp {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		content, ok := files[strings.TrimPrefix(r.URL.Path, "/nomad/1.11.3/")]
		if !ok {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/"+strings.TrimPrefix(filepath.Ext(r.URL.Path), "."))
		_, _ = io.WriteString(w, content)
	}))
	t.Cleanup(server.Close)
	return HashiCorp{server.URL, publicKey}
}

func TestHashiCorp(t *testing.T) {
	key, public := signingKey(t)
	files := published(t, key, fakeNomad("1.11.3"))
	binary, err := newStore(t, site(t, files, public)).Resolve(t.Context(), "v1.11.3")
	must.NoError(t, err)
	must.Eq(t, "1.11.3", binary.Version)
	must.Eq(t, fmt.Sprintf("%x", sha256.Sum256([]byte(fakeNomad("1.11.3")))), binary.SHA256)
	must.FileMode(t, binary.Path, 0o755)

	// Without a key of ours, it is HashiCorp's that must have signed.
	_, err = newStore(t, site(t, files, "")).Resolve(t.Context(), "1.11.3")
	mustBeOneLine(t, err, "signature")
}

func TestHashiCorpRefuses(t *testing.T) {
	key, public := signingKey(t)
	stranger, _ := signingKey(t)
	calls := fakeMicromamba(t, installs)
	ran := filepath.Join(t.TempDir(), "ran")
	forged := published(t, stranger, fakeNomad("1.11.3")+"touch '"+ran+"'\n")
	for name, c := range map[string]struct {
		replaced map[string]string
		want     string
	}{
		"a tampered download": {map[string]string{"nomad.zip": forged["nomad.zip"]}, "does not match its signed checksum"},
		"tampered checksums":  {map[string]string{"nomad.zip": forged["nomad.zip"], "nomad_SHA256SUMS": forged["nomad_SHA256SUMS"]}, "signature"},
		"another signer":      {forged, "signature"},
		"another version":     {published(t, key, fakeNomad("1.9.7")), "delivered Nomad 1.9.7"},
		"a proxy's page":      {map[string]string{"index.json": strings.Repeat("<p>Log in\n", 500)}, "invalid character"},
	} {
		t.Run(name, func(t *testing.T) {
			files := published(t, key, fakeNomad("1.11.3"))
			maps.Copy(files, c.replaced)
			store := newStore(t, site(t, files, public))
			_, err := store.Resolve(t.Context(), "1.11.3")
			mustBeOneLine(t, err, c.want)
			must.FileNotExists(t, filepath.Join(store.Dir, "hashicorp", "1.11.3", "nomad"))
			must.FileNotExists(t, ran)
		})
	}
	_, err := newStore(t, site(t, nil, public)).Resolve(t.Context(), "9.9.9")
	mustBeOneLine(t, err, `cannot get Nomad 9.9.9 from the source "hashicorp"`)
	must.FileNotExists(t, calls, must.Sprint("one source fell back on the other"))
}

// installs is what micromamba does when all is well.
var installs = `while [ "$1" != --prefix ]; do shift; done; mkdir -p "$2/bin"; printf '` + fakeNomad("1.11.3") + `' >"$2/bin/nomad"; chmod +x "$2/bin/nomad"`

// fakeMicromamba puts a script first on PATH, and returns the file that will list its calls.
func fakeMicromamba(t *testing.T, script string) (calls string) {
	dir := filepath.Dir(program(t, "micromamba", "#!/bin/sh\necho \"$@\" >>\"$0.calls\"\n"+script))
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	return filepath.Join(dir, "micromamba.calls")
}

func TestConda(t *testing.T) {
	calls := fakeMicromamba(t, installs)
	store := newStore(t, Conda{})
	binary, err := store.Resolve(t.Context(), "v1.11.3")
	must.NoError(t, err)
	must.Eq(t, filepath.Join(store.Dir, "conda", "1.11.3", "nomad"), binary.Path)
	must.FileContains(t, calls, "--override-channels --channel conda-forge")
	must.FileContains(t, calls, "nomad==1.11.3")

	// What one source has cached is not the other's.
	store.Source = site(t, nil, "")
	_, err = store.Resolve(t.Context(), "1.11.3")
	mustBeOneLine(t, err, "404")

	fakeMicromamba(t, `printf 'warning libmamba Retrying in 2 seconds\nCould not solve\n  nomad does not exist\n' >&2; exit 1`)
	_, err = newStore(t, Conda{}).Resolve(t.Context(), "9.9.9")
	mustBeOneLine(t, err, `from the source "conda": micromamba: exit status 1: Could not solve nomad does not exist`)
}

func TestSourceNamed(t *testing.T) {
	named := func(name string) string {
		source, err := SourceNamed(name)
		must.NoError(t, err)
		return source.Name()
	}
	t.Setenv("PATH", t.TempDir())
	must.Eq(t, "hashicorp conda", named("")+" "+named("conda"))
	_, err := newStore(t, Conda{}).Resolve(t.Context(), "1.11.3")
	mustBeOneLine(t, err, `"micromamba": executable file not found`)

	fakeMicromamba(t, "")
	must.Eq(t, "conda hashicorp", named("")+" "+named("hashicorp"))
	_, err = SourceNamed("brew")
	mustBeOneLine(t, err, "use conda or hashicorp")
}
