"""Markov chains that follow the gradient of the log posterior."""
