"""Methods that turn an observation into one image."""
