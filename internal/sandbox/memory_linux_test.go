package sandbox

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/shoenig/test/must"
)

func TestAContainersMemoryLimitCounts(t *testing.T) {
	const machine = 8 << 30
	for _, c := range []struct {
		file, text string
		want       uint64
	}{
		{"memory.max", "2147483648\n", 2 << 30},
		{"memory.max", "max\n", machine},
		{"memory/memory.limit_in_bytes", "2147483648\n", 2 << 30},
		{"memory/memory.limit_in_bytes", "9223372036854771712\n", machine},
	} {
		root := t.TempDir()
		must.NoError(t, os.Mkdir(filepath.Join(root, "memory"), 0o755))
		must.NoError(t, os.WriteFile(filepath.Join(root, c.file), []byte(c.text), 0o644))
		must.Eq(t, c.want, withinContainer(root, machine), must.Sprint(c.file, " ", c.text))
	}
}
