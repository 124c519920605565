"""An executable companion to two multitask-learning papers, GMTL and L2MT."""

from mtlbook._errors import InputError
from mtlbook._files import sources_dir

__all__ = ["InputError", "sources_dir"]
