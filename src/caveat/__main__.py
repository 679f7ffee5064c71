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
        # Python would spend most of a second on collecting what torch and pandas have imported. But a
        # library bound with nanobind, such as triton in an export, lists all that is not collected as leaks.
        if not any(metaclass.__module__ == "nanobind" for metaclass in type.__subclasses__(type)):
            gc.freeze()


if __name__ == "__main__":
    start()
