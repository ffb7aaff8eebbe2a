package main

func stopped()  { _ = 0 }
func tornDown() { _ = 0 }
func ranAsCLI() { _ = 0 }
func unused()   { _ = 0 }
