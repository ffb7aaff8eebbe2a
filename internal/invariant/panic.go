package invariant

import "github.com/nomade2e/nomad-e2e/internal/history"

var noPanic = Invariant{
	Check: "no-panic",
	Rule:  "No agent panics, even where it recovers.",
	always: func(j *judge) {
		// A scheduler panics again at each retry, so the first on a host tells the story.
		told := map[string]bool{}
		for _, event := range j.Agents {
			if agent := event.Value; agent.Kind == history.AgentPanicked && !told[agent.Host] {
				told[agent.Host] = true
				j.violate(event.At, nil, "%s logged: %s", agent.Host, agent.Detail)
			}
		}
		if !j.Witnessed {
			j.unchecked("the agents' logs are out of reach")
		}
	},
}
