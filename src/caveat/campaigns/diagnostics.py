"""Finds a failed program's own message among what its runtime and its launcher print around it."""

import re

LINES = 3
LINE_CHARACTERS = 160
NOISE = re.compile(
    r"""
    # gfortran; its frames also have the form of gdb's, the sanitizers' and Java's
      ^(Error\ termination\.\ |Program\ aborted\.\ )?Backtrace(\ for\ this\ error)?:$
    | ^Note:\ The\ following\ floating-point\ exceptions.* | ^Could\ not\ print\ backtrace.*
    | ^\ *\#\d+\ +(0x)?[0-9a-fA-F]{4,}\b.* | ^\tat\ .*
    # Intel Fortran
    | ^Image\ +PC\ +Routine.* | ^\S+\ +[0-9A-F]{16}\ .*
    # C's backtrace_symbols
    | ^.*\[0x[0-9a-f]+\]$
    # Python
    | ^Traceback\ \(most\ recent.* | ^\ \ File\ ".*(\n\ {4}.*)*
    | ^During\ handling\ of\ the\ above.* | ^The\ above\ exception\ was.*
    # Open MPI
    | ^-{20,}\n(MPI_ABORT\ was|Primary\ job|\w+\ (noticed|detected)\ that|\w+\ has\ exited\ due)
      .*(\n(?!-{20}).*)*
    | ^\[\S+:\d+\]\ (\*\*\*|Signal\ code|Failing\ at|Associated\ errno|\d+\ more\ process|Set\ MCA).*
    # MPICH
    | ^=\ {3}(BAD\ TERMINATION|PID|EXIT\ CODE|CLEANING\ UP|YOU\ CAN\ IGNORE).*
    | ^(YOUR\ APPLICATION\ TERMINATED|This\ typically\ refers|Please\ see\ the\ FAQ).*
    """,
    re.M | re.X,
)
BARE_ENDING = re.compile(
    r"(ERROR )?STOP( -?\d+)?$|Program received signal|\[\S+\] Signal:|.*called MPI_Abort|srun: "
    r"|.*(Aborted|Segmentation fault)\b"
)
"""Says that the program ended, but not why."""


def own_message(stderr: str, stdout: str) -> str:
    """Many solvers print the cause on standard output, and then stop with only a code."""
    lines = _telling_lines(stderr)
    endings = [line for line in lines if BARE_ENDING.match(line)]
    causes = [line for line in lines if line not in endings] or _telling_lines(stdout)
    return " | ".join(line[:LINE_CHARACTERS] for line in causes[-LINES:] + endings[:1])


def _telling_lines(text: str) -> list[str]:
    """Each once, though every MPI rank may have printed it."""
    lines = (" ".join(line.split()) for line in reversed(NOISE.sub("", text).splitlines()))
    return list(dict.fromkeys(line for line in lines if re.search(r"[^\W_]", line)))[::-1]
