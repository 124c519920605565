"""What notebooks show, and how they become a book or a report."""

from mtlbook.publish._outputs import claim, confirm, escape, say, show, show_table
from mtlbook.publish._parameters import check_parameters

__all__ = ["check_parameters", "claim", "confirm", "escape", "say", "show", "show_table"]
