"""Linear maps from an image to its data."""
