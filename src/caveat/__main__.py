"""The `caveat` command."""

import gc
import sys


def start() -> None:
    # Ctrl-C can come before the command line is there to answer it.
    try:
        from caveat.cli import main
    except KeyboardInterrupt:
        sys.exit(130)
    try:
        main()
    finally:
        # Python would spend most of a second on collecting what torch and pandas have imported.
        gc.freeze()


if __name__ == "__main__":
    start()
