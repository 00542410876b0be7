"""Changes an example's code with libcst, and turns the changed code back into edits of its file.

`script` gives the code alone and divides the result again, and `splice` writes that back.
`transformers` holds doccheck's own changes, and `external` runs those of users. libcst is slow to
import, so these modules are imported only when there is a change to make.
"""
