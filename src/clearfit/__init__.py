"""Regularised linear models and feed-forward networks for tables."""

import lazy_loader

__version__ = "0.2.0"

# `__init__.pyi` lists the names. Each is imported when it is first used, since importing
# scikit-learn alone takes most of a second.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name not in ("augment", "plot")]
