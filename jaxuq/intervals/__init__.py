"""Methods that turn an observation into error bars."""
