"""Conversion of files, directories, data frames and Python objects to records."""
