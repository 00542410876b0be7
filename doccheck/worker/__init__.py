"""The code that runs in the examples' interpreter.

It uses the standard library alone and only relative imports, because it is loaded under another
name, in environments where doccheck is not installed. It executes and reports, and judges nothing.
"""

from typing import Any

# What the controller and a worker send each other, as JSON.
Message = dict[str, Any]
