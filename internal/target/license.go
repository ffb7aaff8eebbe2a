package target

import (
	"fmt"
	"os"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/userfile"
)

// readLicense returns the licence for Nomad Enterprise that Nomad's own variables give, or nothing. The servers get its
// text, since a host may not see the file.
func readLicense(o Options) (string, error) {
	license, path := strings.TrimSpace(os.Getenv("NOMAD_LICENSE")), os.Getenv("NOMAD_LICENSE_PATH")
	if license != "" || path == "" {
		return license, nil
	}
	text, err := userfile.Read(o.Path(path))
	if err != nil {
		return "", fmt.Errorf("NOMAD_LICENSE_PATH: %w", err)
	}
	return strings.TrimSpace(string(text)), nil
}
