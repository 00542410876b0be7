"""Changes an example's code with libcst, and turns the changed code back into edits of its file.

`script` gives the code alone, `marks` follows its lines through a transformer, `alignment` pairs
old statements with new ones, and `splice` writes the result back. `statements` and `renames` are
doccheck's own transformers, and `loading` and `external` serve those of users. libcst is slow to
import, so other packages import these modules, `script` aside, only when they have a change to make.
"""
