"""`python -m gpmpc` is the `gpmpc` command."""

from gpmpc.cli import main

main()
