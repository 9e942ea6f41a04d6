"""Lets `python -m nucal` stand for the `nucal` command."""

from nucal.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
