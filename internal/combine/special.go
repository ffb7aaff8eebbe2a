package combine

func specialScenarios() []scenario { return nil }
