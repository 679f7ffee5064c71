"""What is known about nuclei, as formulas of N and Z, so that it is saved in an ordinary model file."""

from itertools import pairwise

MAGIC = (2, 8, 20, 28, 50, 82, 126, 184)
# The same sequence goes on, so that every nucleus up to the neutron drip line lies in a shell.
LAST_CLOSURE = 350
_CLOSURES = (*MAGIC, 258, LAST_CLOSURE)


def _particles(count: str) -> str:
    """Nucleons above the last closed shell."""
    steps = "+".join(f"{high - low}*({count}>={high})" for low, high in pairwise(_CLOSURES[:-1]))
    return f"({count}-{_CLOSURES[0]}-({steps}))"


def _shell_size(count: str) -> str:
    sizes = [high - low for low, high in pairwise(_CLOSURES)]
    steps = "+".join(
        f"{size - before}*({count}>={start})"
        for (before, size), start in zip(pairwise(sizes), _CLOSURES[1:-1], strict=True)
    )
    return f"({sizes[0]}+{steps})"


def _valence(count: str) -> str:
    """Particles or holes, whichever are fewer."""
    return f"min({_particles(count)}, {_shell_size(count)}-{_particles(count)})"


def _filling(count: str) -> str:
    return f"({_particles(count)}/{_shell_size(count)})"


def _openness(count: str) -> str:
    """Particles times holes over the size of the shell: zero at a magic number, greatest mid-shell."""
    return f"({_particles(count)}*(1-{_filling(count)}))"


# The nuclear force hardly tells neutrons from protons. Features of the more and the less numerous kind are
# the same for mirror nuclei, so a proton-rich nucleus learns from its better known mirror.
_MORE, _FEWER = "max(N, Z)", "min(N, Z)"

FEATURES = {
    # Logarithms, because one nucleon changes a light nucleus more than a heavy one.
    "log_A": "log(N + Z)",
    "log_more": f"log({_MORE})",
    "log_fewer": f"log({_FEWER})",
    "asymmetry": "abs(N - Z) / (N + Z)",
    "wigner": "exp(-abs(N - Z) / 2)",
    "odd_more": f"{_MORE} % 2",
    "odd_fewer": f"{_FEWER} % 2",
    "valence_more": _valence(_MORE),
    "valence_fewer": _valence(_FEWER),
    # Casten's P factor, which follows the onset of deformation.
    "promiscuity": "valence_more * valence_fewer / max(valence_more + valence_fewer, 1)",
}

_DROP = {
    "volume": "N + Z",
    "surface": "(N + Z)**(2/3)",
    "curvature": "(N + Z)**(1/3)",
    "Coulomb": "Z * (Z - 1) / (N + Z)**(1/3)",
    "Coulomb exchange": "Z**(4/3) / (N + Z)**(1/3)",
    "Coulomb diffuseness": "Z**2 / (N + Z)",
    "asymmetry": "(N - Z)**2 / (N + Z)",
    "surface asymmetry": "(N - Z)**2 / (N + Z)**(4/3)",
    "Wigner": "abs(N - Z) / (N + Z)",
    "odd-odd Wigner": "(N == Z) * (N % 2) / (N + Z)",
    "pairing": "(N % 2 + Z % 2 - 1) / sqrt(N + Z)",
    "neutron-proton pairing": "(N % 2) * (Z % 2) / (N + Z)**(2/3)",
}
_OPEN_N, _OPEN_Z = _openness("N"), _openness("Z")
_SHELLS = {
    "open shells": f"{_OPEN_N} + {_OPEN_Z}",
    "their square": f"({_OPEN_N} + {_OPEN_Z})**2",
    "both open": f"{_OPEN_N} * {_OPEN_Z}",
    "particles against holes": f"{_OPEN_N} * (2*{_filling('N')} - 1) + {_OPEN_Z} * (2*{_filling('Z')} - 1)",
}
BASELINE = (*_DROP.values(), *_SHELLS.values())
