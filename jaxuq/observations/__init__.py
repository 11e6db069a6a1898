"""An instrument, its data and its noise."""
