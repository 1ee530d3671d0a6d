"""`python -m roadeta`."""

from roadeta.cli.main import main

if __name__ == "__main__":
    main()
