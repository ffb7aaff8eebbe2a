package cluster

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"

	"github.com/hashicorp/nomad/api"
)

// newToken returns a random UUID, which is the only form of secret that Nomad takes.
func newToken() string {
	b := make([]byte, 16)
	_, _ = rand.Read(b) // it never fails
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

// bootstrapACL makes the cluster's token its management token. Servers need that when they are new, and again if all are wiped.
func (a *Agent) bootstrapACL(ctx context.Context) error {
	// The servers refuse any request that carries a token which they do not know yet.
	anonymous, err := Dial(api.Config{Address: a.API.Address()}, new(net.Dialer).DialContext)
	if err != nil {
		return err
	}
	defer anonymous.Close()
	_, _, err = anonymous.ACLTokens().BootstrapOpts(a.Cluster.Token, new(api.WriteOptions).WithContext(ctx))
	return err
}
