"""The experiment that compares L2MT with the fixed models, on pairs of classes."""
