"""Tracks the built-in ring at two octupole currents into octupoles/, and draws it in stability.png.

It needs the extra `aperture`. The first run also compiles the tracker.
"""

from matplotlib.figure import Figure

from caveat import aperture

settings = {"beam": 1, "seed": 1, "qx": 4.27, "qy": 4.295, "chromaticity": 15, "octupole_current": [0, 40]}
study = aperture.Study.from_dict(
    {"lattice": {"preset": "small_ring"}, "parameters": settings, "scan": {"angles": 22, "turns": 1000}}
)
scan = aperture.scan(study, "octupoles")
print(scan.configurations[["octupole_current", "da_mean", "da_min"]])

figure = Figure(figsize=(10, 4), layout="constrained")
for axis, config in zip(figure.subplots(1, 2), scan.configurations.config, strict=True):
    aperture.plot_stability(axis, scan, config)
figure.savefig("stability.png")
