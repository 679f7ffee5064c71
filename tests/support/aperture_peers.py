"""The same ring as xtrack and PTC see it. The benchmarks use this too."""

import tomllib

import numpy as np
import xtrack as xt

from caveat.aperture import Machine, Study
from caveat.aperture.kernel import lattice as columns
from caveat.aperture.scans import rays
from caveat.aperture.tracking.rings import COORDINATES

RING = {"beam": 1, "seed": 1, "qx": 4.27, "qy": 4.295, "chromaticity": 15, "octupole_current": 20}
LHC = RING | {"qx": 62.27, "qy": 60.295}
SPS = {"beam": 1, "seed": 1, "qx": 20.13, "qy": 20.18, "chromaticity": 3}


def small_ring(**sections):
    return Study.from_dict({"lattice": {"preset": "small_ring"}} | sections)


def lhc(data_dir, **scan):
    lattices = data_dir / "lattices"
    lattice = {"preset": "lhc", "files": lattices / "lhc" / "lhc_2024_injection_env.json.gz"}
    errors = {
        "files": lattices / "lhc_errors" / "injection_errors-emfqcs-{seed}.tfs.gz",
        "rotations": lattices / "lhc_errors" / "rotations_Q2_integral.tab",
    }
    return Study.from_dict({"lattice": lattice, "errors": errors, "scan": scan})


def sps(data_dir, examples, **scan):
    content = tomllib.loads((examples / "sps.toml").read_text(encoding="utf-8"))
    return Study.from_dict(content, data_dir / "lattices" / "sps").changed(scan=scan)


def on_xtrack(study, settings, setup):
    """xtrack's own sliced line with its errors, at the knob values that `setup` was matched to."""
    beam = Machine(study.changed(scan={"backend": "xtrack"})).beam(settings["beam"])
    knobs = np.array(list(setup.knobs.values()))
    return beam.ring(knobs - beam.controls.at(0 * knobs, settings["seed"])[0], settings["seed"])


def particles_at(line, coordinates):
    reference = line.particle_ref
    named = dict(zip(COORDINATES, coordinates, strict=True))
    return xt.Particles(mass0=reference.mass0, q0=reference.q0, p0c=reference.p0c[0], **named)


def grid_starts(study, setup):
    grid = rays.polar_grid(study.scan)
    angle, radius = grid["angle"].to_numpy(), grid["radius"].to_numpy()
    return setup.starts(radius * np.cos(angle), radius * np.sin(angle), study.scan.delta)


def equal_rays(study, times, other_times, turns):
    """For each threshold, the share of rays on which two sets of stability times give the same aperture."""
    names = rays.threshold_names(study.scan, 1.0)
    tables = (
        rays.polar_grid(study.scan).assign(**dict(zip(names, each, strict=True)))
        for each in (times, other_times)
    )
    one, other = (rays.apertures(table, [turns], names) for table in tables)
    return (one["da"] == other["da"]).groupby(one["threshold"], observed=True).mean()


def twiss_differences(optics, twiss, points=()):
    """Absolute for tunes, chromaticities and phases; relative for β and α."""
    features = optics.features()
    largest = {
        "beta_max_x": twiss.betx,
        "beta_max_y": twiss.bety,
        "alpha_max_x": twiss.alfx,
        "alpha_max_y": twiss.alfy,
    }
    differences = {
        "tunes": np.abs(optics.tunes - [twiss.qx, twiss.qy]).max(),
        "chromaticities": np.abs(optics.chromaticities - [twiss.dqx, twiss.dqy]).max(),
        "beta and alpha": max(abs(features[name] / values.max() - 1) for name, values in largest.items()),
    }
    if points:
        first, second = (np.array([twiss["mux", name], twiss["muy", name]]) for name in points)
        advance = (second - first) % optics.tunes
        differences["phases"] = np.abs(
            advance - [features["phase_advance_x"], features["phase_advance_y"]]
        ).max()
    return differences


def without_edges(lattice):
    """PTC has no thin dipole edge."""
    table = lattice.table.copy()
    table[:, [columns.R21, columns.R43]] = 0
    return columns.Lattice(table, lattice.beta0, lattice.p0c, lattice.charge, lattice.limit)


def ptc_anharmonicities(lattice, folder):
    """The seven, in the order and by the actions that caveat gives them. PTC leaves files in `folder`."""
    from cpymad.madx import Madx

    table, placed = lattice.table, []
    for k, (s, row) in enumerate(zip(table[:, columns.DRIFT].cumsum().tolist(), table.tolist(), strict=True)):
        knl, ksl, angle = row[columns.FIELD :: 2], row[columns.FIELD + 1 :: 2], row[columns.HXL]
        kick = complex(knl[0] - angle, ksl[0]) * np.exp(-1j * row[columns.TILT])
        if kick:
            placed.append(f"k{k}: kicker, at={s}, hkick={-kick.real}, vkick={kick.imag};")
        if angle or any(knl[1:] + ksl[1:]):
            length = angle / row[columns.CURVATURE] if angle else 0
            normal, skew = (", ".join(map(str, each)) for each in ([angle, *knl[1:]], [0, *ksl[1:]]))
            placed.append(f"m{k}: multipole, at={s}, lrad={length}, knl={{{normal}}}, ksl={{{skew}}};")
    orders = [("x", 1, 0), ("x", 0, 1), ("y", 0, 1), ("x", 2, 0), ("x", 1, 1), ("x", 0, 2), ("y", 0, 2)]
    with Madx(stdout=False, cwd=folder) as madx:
        madx.input(
            "\n".join(
                [
                    f"ring: sequence, l={table[:, columns.DRIFT].cumsum()[-1]};",
                    *placed,
                    f"endsequence; beam, particle=proton, pc={lattice.p0c / 1e9}; use, sequence=ring;",
                    "ptc_create_universe; ptc_create_layout, model=1, method=2, nst=1, exact=false;",
                    *(f"select_ptc_normal, anh{plane}={i},{j},0;" for plane, i, j in orders),
                    "ptc_normal, closed_orbit, normal, icase=4, no=5; ptc_end;",
                ]
            )
        )
        results = madx.table.normal_results
        found = zip(results.name, results.order1, results.order2, results.value, strict=True)
        values = {(name[3], i, j): value for name, i, j, value in found}
    # PTC differentiates by 2J.
    return np.array([values[plane, i, j] * 2 ** (i + j) for plane, i, j in orders])
