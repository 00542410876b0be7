"""Changes an example's code with libcst, and turns the changed code back into edits of its file.

`script` does both conversions. `transformers` holds doccheck's own changes, and `external` runs
those of users. libcst is slow to import, so they are imported only when there is a change to make.
"""
