"""Turns what a caller sends into a `Source`.

A request that holds its own columns goes through `json_reader` and `requests`. A table takes four steps:

1. `inputs` finds the files and tells their formats.
2. `delimited`, `json_files`, `arrow_files`, `workbook` or `frames` gives Arrow columns, as `table` describes.
3. `cells` converts those, with `arrow_types`, `cell_text` and `times`.
4. `sources` runs these steps for the columns that a spec names, and `joins` puts the results together.
"""
