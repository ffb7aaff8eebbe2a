package history

// Checks is what a scenario found by its own checks. It is written once, at the end.
type Checks struct {
	// Made names the checks that the scenario got to.
	Made      []string    `json:"Made,omitempty"`
	Broken    []Breach    `json:"Broken,omitempty"`
	Unchecked []Unchecked `json:"Unchecked,omitempty"`
}

// Breach is a violation of one of a scenario's own checks.
type Breach struct {
	Check   string `json:"check"`
	Kind    string `json:"kind"`
	Message string `json:"message"`
	At      Time   `json:"at"`
	Subject
}

// Unchecked is a check that could not be decided.
type Unchecked struct {
	Check  string `json:"check"`
	Reason string `json:"reason"`
	// DecidedLater is set if the check was skipped only at some settled moments, and made at the last.
	DecidedLater bool `json:"decided_later,omitempty"`
}

// Subject is what a broken check is about. A field that does not apply is empty.
type Subject struct {
	Namespace string `json:"namespace,omitempty"`
	Job       string `json:"job,omitempty"`
	Group     string `json:"group,omitempty"`
	// Agent is the name of a host.
	Agent string `json:"agent,omitempty"`
	// Allocs, Eval and Deployment are IDs.
	Allocs     []string `json:"allocs,omitempty"`
	Eval       string   `json:"eval,omitempty"`
	Deployment string   `json:"deployment,omitempty"`
	// Volume is the ID that the CSI plugin has for one.
	Volume string `json:"volume,omitempty"`
	// Function is the one that panicked.
	Function string `json:"function,omitempty"`
	// OffBy is how far a number is from what it should be.
	OffBy int `json:"off_by,omitempty"`
}

// JobKey names the subject's job.
func (s Subject) JobKey() JobKey { return JobKey{s.Namespace, s.Job} }
