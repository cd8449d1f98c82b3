"""Holds ``dimension_files``, whose import path is public."""
