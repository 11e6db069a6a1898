"""Protocols, results and the one loop."""
