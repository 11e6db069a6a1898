"""Images with error bars that hold, from linear measurements."""

import lazy_loader

# The public names are in __init__.pyi. Each loads on first use, so the command line starts at once.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name not in ("numpyro", "training")]  # those need extras
