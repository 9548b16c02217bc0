"""`python -m nroy`."""

from nroy.cli import main

main()
