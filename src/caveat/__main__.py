"""The `caveat` command."""

import sys


def start() -> None:
    # Ctrl-C can come before the command line is there to answer it.
    try:
        from caveat.cli import main
    except KeyboardInterrupt:
        sys.exit(130)
    main()


if __name__ == "__main__":
    start()
