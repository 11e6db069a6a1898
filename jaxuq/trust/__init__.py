"""Test and mend the error bars of any method, ours or not."""
