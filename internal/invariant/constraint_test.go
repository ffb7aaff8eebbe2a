package invariant

import (
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

func TestSatisfies(t *testing.T) {
	node := &history.Node{
		ID: "id", Name: "c1", Datacenter: "dc1", NodeClass: "big",
		Attributes: map[string]string{"os": "linux", "cores": "10", "version": "1.2.3", "beta": "1.3.0-beta.1"},
		Meta:       map[string]string{"tags": "a, b,c", "empty": ""},
	}
	for _, c := range []struct {
		left, operator, right string
		want                  answer
	}{
		{"${node.unique.id}", "=", "id", yes},
		{"${node.unique.name}", "==", "c2", no},
		{"dc1", "is", "${node.datacenter}", yes},
		{"${node.class}", "not", "big", no},
		{"${attr.os}", "!=", "plan9", yes},

		{"${meta.empty}", "is_set", "", yes},
		{"${meta.unset}", "is_set", "", no},
		{"${meta.unset}", "is_not_set", "", yes},
		{"${attr.os}", "is_not_set", "", no},
		{"${meta.empty}", "=", "", yes},
		{"${meta.unset}", "=", "", no},
		{"${meta.unset}", "!=", "x", yes},
		{"${meta.unset}", "!=", "", no},
		{"${meta.unset}", "!=", "${attr.unset}", no},
		{"${meta.unset}", "<", "x", no},
		{"${meta.unset}", "regexp", ".*", no},

		{"${attr.os}", "<", "m", yes},
		{"${attr.os}", ">", "m", no},
		{"${attr.cores}", ">=", "10", yes},
		{"${attr.cores}", "<", "10", no},
		{"${attr.cores}", "<=", "20", yes},
		{"${attr.cores}", ">", "9", yes},

		{"${attr.os}", "regexp", "^lin", yes},
		{"${attr.os}", "regexp", "^nux", no},
		{"${attr.os}", "regexp", "(", no},
		{"${meta.tags}", "set_contains", "c, a", yes},
		{"${meta.tags}", "set_contains_all", "a,d", no},
		{"${meta.tags}", "set_contains_any", "d,b", yes},
		{"${meta.tags}", "set_contains_any", "d,e", no},

		{"${attr.version}", "version", ">= 1.2, < 2", yes},
		{"${attr.version}", "version", "~> 1.1.0", no},
		{"${attr.version}", "semver", ">= 1.10.0", no},
		{"${attr.version}", "semver", "~> 1.2", no},
		{"${attr.beta}", "version", ">= 1.2", no},
		{"${attr.os}", "version", ">= 1", no},

		{"${node.pool}", "=", "default", maybe}, // releases before pools do not know the name
		{"${node.unheard_of}", "=", "x", maybe},
		{"${meta.unset}", "rhymes_with", "x", maybe},
	} {
		must.Eq(t, c.want, newQueries(emptyStory().Log).satisfies(node, api.NewConstraint(c.left, c.operator, c.right)), must.Sprint(c))
	}
}
