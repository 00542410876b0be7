"""Static rules. Nothing here imports or runs the code that it checks."""
