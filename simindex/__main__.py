"""`python -m simindex`."""

from simindex.cli import main

if __name__ == "__main__":
    main()
