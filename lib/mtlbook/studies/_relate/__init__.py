"""The comparison of multitask models on a reader's long table."""
