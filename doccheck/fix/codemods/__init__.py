"""Changes an example's code with libcst, and turns the changed code back into edits of its file.

`script` gives the code alone, `alignment` pairs old statements with new ones, and `splice` writes
the result back. `transformers` holds doccheck's own changes, and `external` runs those of users.
libcst is slow to import, so all but `script` are imported only when there is a change to make.
"""
