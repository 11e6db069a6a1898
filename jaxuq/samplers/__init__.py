"""Methods that turn an observation into many plausible images."""
