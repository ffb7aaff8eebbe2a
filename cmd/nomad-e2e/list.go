package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
)

func (a *app) listCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List each scenario's name, rule and needs",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			cases, err := a.selected()
			if err != nil {
				return err
			}
			type entry struct {
				Name  string   `json:"name"`
				Rule  string   `json:"rule"`
				Needs []string `json:"needs"`
				Core  bool     `json:"core"`
			}
			var entries []entry
			for _, c := range cases {
				entries = append(entries, entry{c.Name, c.Rule, c.Needs.List(), c.Core})
			}
			if asJSON {
				encoder := json.NewEncoder(os.Stdout)
				encoder.SetIndent("", "  ")
				encoder.SetEscapeHTML(false)
				return encoder.Encode(entries)
			}
			for _, e := range entries {
				fmt.Printf("%s\n    %s\n    Needs: %s\n", e.Name, e.Rule, strings.Join(e.Needs, "; "))
			}
			return nil
		},
	}
	a.selectionFlags(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
