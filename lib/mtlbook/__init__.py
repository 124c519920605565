"""An executable companion to two multitask-learning papers, GMTL and L2MT."""

from mtlbook._errors import InputError

__all__ = ["InputError"]
