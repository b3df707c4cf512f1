"""Go programs, built in each way that Go links them."""
