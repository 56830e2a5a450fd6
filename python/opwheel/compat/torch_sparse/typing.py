"""Whether pyg-lib does the sorting, which it never does here."""

WITH_PYG_LIB = False
WITH_INDEX_SORT = False
pyg_lib = object
