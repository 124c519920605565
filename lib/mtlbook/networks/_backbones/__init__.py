"""Backbones: what turns an input into a row of features."""

# Networks that format 1's release pickled look for their classes here.
from ._backbone import Backbone as Backbone, Standardise as Standardise
