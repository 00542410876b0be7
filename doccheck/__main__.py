"""`python -m doccheck`."""

from doccheck.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
