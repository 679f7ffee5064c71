"""Turns one element of a MAD-X sequence into xtrack's. An attribute that is left over is refused."""

import math
from collections.abc import Mapping
from itertools import zip_longest
from typing import Any

import xtrack as xt
from xdeps.refs import is_ref

from caveat.aperture.lattice.madx.expressions import Expressions, value_of
from caveat.errors import CaveatError

Definition = tuple[type, dict[str, Any]]
"""An xtrack class, and its attributes as numbers or expressions."""

WITHOUT_EFFECT = {
    *("at", "from", "rbend_length", "type", "comments", "slot_id", "assembly_id", "mech_sep", "v_pos"),
    *("kmax", "kmin", "calib", "polarity", "magnet", "aper_tol", "lrad"),
    # For MAKETHIN and PTC.
    *("slice", "thick", "slice_straight", "model", "method", "exact", "nst", "no_cavity_totalpath"),
    # For CORRECT and IBS.
    *("chflag", "cvflag", "betrf", "pg", "shunt", "tfill"),
}
DEVICES = {
    *("monitor", "hmonitor", "vmonitor", "imonitor", "slmonitor", "blmonitor", "instrument", "placeholder"),
    *("collimator", "rcollimator", "ecollimator", "elseparator", "wire"),
}
STRAIGHT = {"quadrupole": (xt.Quadrupole, 1), "sextupole": (xt.Sextupole, 2), "octupole": (xt.Octupole, 3)}
KICKS = 28
"""For a gradient that xtrack's thick map takes in kicks. Its own count can be 0.004 off in tune."""
MOST_TURNS = 10**9
ROTATIONS = {"xrotation": "rot_x_rad", "yrotation": "rot_y_rad", "srotation": "rot_s_rad"}
MISALIGNMENTS = {
    "dx": "shift_x",
    "dy": "shift_y",
    "ds": "shift_s",
    "dphi": "rot_x_rad",
    "dtheta": "rot_y_rad",
    "dpsi": "rot_s_rad_no_frame",
}


class Node:
    """An element at its place in a sequence. It notes which attributes have been read."""

    def __init__(
        self, node: Mapping[str, Any], defaults: Mapping[str, Any], expressions: Expressions
    ) -> None:
        self.name, self.kind, self.node = node["name"], node["base_type"], node
        self._data, self._expressions = node["data"], expressions
        self._unread = {
            key
            for key, given in self._data.items()
            if key not in WITHOUT_EFFECT and given.definition != defaults[key].definition
        }

    def __getitem__(self, key: str) -> Any:
        self._unread.discard(key)
        if (given := self._data.get(key)) is None:
            return 0.0
        owner, translate = f"{self.name}->{key}", self._expressions.translate
        if isinstance(given.value, list):
            return [
                translate(text, value, owner) for text, value in zip(given.expr, given.value, strict=True)
            ]
        return translate(given.expr, given.value, owner)

    def ignore(self, *keys: str) -> None:
        self._unread.difference_update(keys)

    def has(self, key: str) -> bool:
        return key in self._data

    def error(self, key: str) -> float:
        """What EALIGN has added."""
        return getattr(self.node["align_errors"], key, 0.0)

    def call(self, function: str, *arguments: Any) -> Any:
        return self._expressions.call(function, *arguments)

    def refusal(self, what: str) -> CaveatError:
        return CaveatError(
            f"The lattice must have only what xtrack tracks as MAD-X does; got {what} on the {self.kind} "
            f"{self.name!r}."
        )

    def finish(self) -> None:
        for key in sorted(self._unread):
            if is_set(self[key]):
                raise self.refusal(f"`{key}={self._data[key].definition!s:.60}`")


def is_set(quantity: Any) -> bool:
    """Whether it is other than zero, or a knob could make it so."""
    return any(map(is_set, quantity)) if isinstance(quantity, list) else is_ref(quantity) or bool(quantity)


def element(node: Node, rbarc: bool, charge: float) -> Definition:
    kind, attributes = _body(node, rbarc, charge)
    if errors := node.node["field_errors"]:
        _check_errors(node, errors)
        for key, added in (("knl", errors.dkn), ("ksl", errors.dks)):
            if any(added):
                attributes[key] = [a + b for a, b in zip_longest(attributes.get(key, []), added, fillvalue=0)]
    if "knl" in attributes or "ksl" in attributes:
        pairs = list(zip_longest(attributes.get("knl", [0]), attributes.get("ksl", [0]), fillvalue=0.0))
        while len(pairs) > 1 and not is_set(list(pairs[-1])):
            pairs.pop()
        attributes["knl"], attributes["ksl"] = map(list, zip(*pairs, strict=True))
    if node.kind in ("marker", "multipole", *STRAIGHT):
        # They have no fringe field to leave out.
        node.ignore("kill_ent_fringe", "kill_exi_fringe")
    kicked = ("k1s", "knl", "ksl") if kind is xt.Quadrupole else ("k1", "knl", "ksl")
    if kind in (xt.Quadrupole, xt.Bend, xt.RBend) and is_set([attributes.get(key, 0) for key in kicked]):
        attributes["num_multipole_kicks"] = KICKS
    if node.kind != "translation":
        placement = {name: _sum(node[key], node.error(key)) for key, name in MISALIGNMENTS.items()}
        placement["rot_s_rad"] = node["tilt"]
        placement = {name: each for name, each in placement.items() if is_set(each)}
        if node.kind in ROTATIONS and placement:
            raise node.refusal("a misalignment")
        # Moving an empty space changes nothing.
        attributes |= placement if kind not in (xt.Marker, xt.Drift, xt.Device) else {}
    return kind, attributes


def _check_errors(node: Node, errors: Any) -> None:
    """On a thick magnet, MAD-X passes over most errors of another order than the magnet's own."""
    if node.kind == "multipole":
        return
    own = [("n", 0)] if node.kind in ("sbend", "rbend") else []
    own += [(plane, STRAIGHT[node.kind][1]) for plane in "ns" if node.kind in STRAIGHT]
    for plane, added in (("n", errors.dkn), ("s", errors.dks)):
        for order, each in enumerate(added):
            if each and (plane, order) not in own:
                raise node.refusal(f"the field error `dk{plane}[{order}]`, which needs `makethin` first,")


def _body(node: Node, rbarc: bool, charge: float) -> Definition:
    match node.kind:
        case "marker" if not value_of(node["l"]):
            return xt.Marker, {}
        case "drift":
            return xt.Drift, {"length": node["l"]}
        case kind if kind in DEVICES:
            return xt.Device, {"length": node["l"]}
        case "sbend" | "rbend":
            return _bend(node, rbarc)
        case kind if kind in STRAIGHT:
            magnet, order = STRAIGHT[kind]
            strengths = {key: _tapered(node, node[key]) for key in (f"k{order}", f"k{order}s")}
            return magnet, {"length": node["l"]} | strengths
        case "multipole":
            knl, ksl, angle = node["knl"] or [0.0], node["ksl"] or [0.0], node["angle"]
            if is_set(ksl[0]):
                raise node.refusal("a vertical bend by `ksl`")
            hxl = _unless_zero(node, angle, knl[0])
            return xt.Multipole, {"knl": knl, "ksl": ksl, "hxl": hxl, "length": node["lrad"]}
        case "hkicker" | "vkicker" | "kicker" | "tkicker":
            return _kicker(node)
        case "solenoid" if value_of(node["l"]):
            return xt.UniformSolenoid, {"length": node["l"], "ks": node["ks"]}
        case "solenoid" if not (value_of(node["ks"]) or value_of(node["ksi"])):
            # It is nothing for as long as it is off, and a knob that turns it on meets an error.
            return xt.Device, {"length": node.call("madx_thin_solenoid", node["ks"], node["ksi"])}
        case "rfcavity" | "crabcavity":
            # MAD-X's voltage is the energy that the whole particle gains.
            voltage = node["volt"] * (1e6 / abs(charge))
            wave = {"length": node["l"], "phase": node["lag"] * math.tau, "frequency": node["freq"] * 1e6}
            if node.kind == "crabcavity":
                if value_of(node["rv3"]) >= MOST_TURNS:
                    # The voltage would ramp down only after any scan has ended.
                    node.ignore("rv4")
                elif is_set(node["rv3"]):
                    raise node.refusal("a ramp by `rv3`")
                return xt.CrabCavity, wave | {"crab_voltage": voltage}
            harmonic = {"harmonic": node["harmon"], "frequency": 0.0} if value_of(node["harmon"]) else {}
            return xt.Cavity, wave | {"voltage": voltage} | harmonic
        case "dipedge":
            # A linear edge is the same on either side.
            node.ignore("entrance")
            return xt.DipoleEdge, {"k": node["h"]} | {x: node[x] for x in ("e1", "hgap", "fint")}
        case kind if kind in ROTATIONS:
            return xt.Rotation, {ROTATIONS[kind]: node["angle"]}
        case "translation":
            return xt.Translation, {MISALIGNMENTS[key]: node[key] for key in ("dx", "dy", "ds")}
        case "solenoid":
            raise node.refusal("a field but no length")
    raise CaveatError(
        f"The lattice must have only what xtrack tracks as MAD-X does; got the {node.kind} {node.name!r}."
    )


def _bend(node: Node, rbarc: bool) -> Definition:
    angle, length, k0 = node["angle"], node["l"], node["k0"]
    if not value_of(length):
        raise node.refusal("no length")
    kind, attributes = xt.Bend, {"length": length}
    if node.kind == "rbend":
        chord = node.call("sinc", angle / 2)
        kind, attributes = xt.RBend, {"length_straight": length if rbarc else length * chord}
        length = length / chord if rbarc else length
    attributes |= {"angle": angle, "k1": node["k1"], "k2": node["k2"]}
    if is_set(k0):
        k0 = _unless_zero(node, k0, angle / length)
        attributes |= {"k0_from_h": False, "k0": k0}
        attributes |= {f"edge_{side}_angle_fdown": (k0 * length - angle) / 2 for side in ("entry", "exit")}
    fint, fintx = node["fint"], node["fintx"]
    fintx = (
        node.call("madx_if_negative", fintx, fint, fintx) if is_ref(fintx) else fint if fintx < 0 else fintx
    )
    for side, face, integral, killed in (("entry", "e1", fint, "ent"), ("exit", "e2", fintx, "exi")):
        edge = {"angle": node[face], "fint": integral, "hgap": node["hgap"]}
        edge["active"] = int(not node[f"kill_{killed}_fringe"])
        attributes |= {f"edge_{side}_{key}": each for key, each in edge.items()}
    return kind, attributes


def _kicker(node: Node) -> Definition:
    kicks = {"h": 0.0, "v": 0.0}
    for plane in {"hkicker": "h", "vkicker": "v"}.get(node.kind, "hv"):
        kick = node["kick" if node.kind in ("hkicker", "vkicker") else f"{plane}kick"]
        # CORRECT keeps its kicks apart.
        kicks[plane] = _sum(kick, node.node[f"c{plane}kick"])
    thick = bool(value_of(node["l"]))
    length = node["l" if thick else "lrad"]
    return xt.Multipole, {"knl": [-kicks["h"]], "ksl": [kicks["v"]], "length": length, "isthick": thick}


def _unless_zero(node: Node, given: Any, default: Any) -> Any:
    """MAD-X takes a zero for an attribute that was left out."""
    return node.call("madx_or", given, default) if is_ref(given) else given or default


def _tapered(node: Node, strength: Any) -> Any:
    return strength * (1 + node["ktap"]) if is_set(node["ktap"]) else strength


def _sum(quantity: Any, number: float) -> Any:
    return quantity + number if number else quantity


def aperture(node: Node) -> Definition | None:
    if not node.has("aper_vx"):
        return None
    shape, sizes, x, y = node["apertype"], node["aperture"], node["aper_vx"], node["aper_vy"]
    dx, dy = [*node["aper_offset"], 0.0, 0.0][:2]
    placement = {
        "shift_x": _sum(dx + node["dx"], node.error("dx") + node.error("arex")),
        "shift_y": _sum(dy + node["dy"], node.error("dy") + node.error("arey")),
        "rot_s_rad": node["aper_tilt"],
    }
    if len(x) > 2:
        return xt.LimitPolygon, {"x_vertices": x, "y_vertices": y} | placement
    if not any(map(value_of, sizes)):
        return None
    if not value_of(sizes[0]):
        raise node.refusal("an `aperture` of no width")
    a, b, c, d = [*sizes, 0.0, 0.0, 0.0][:4]
    box = {"min_x": -a, "max_x": a, "min_y": -b, "max_y": b}
    match shape:
        case "circle" | "ellipse":
            return xt.LimitEllipse, {"a": a, "b": a if shape == "circle" else b} | placement
        case "rectangle":
            return xt.LimitRect, box | placement
        case "rectellipse" | "rectcircle" | "lhcscreen":
            ellipse = {"a": c, "b": d if shape == "rectellipse" else c}
            return xt.LimitRectEllipse, {"max_x": a, "max_y": b} | ellipse | placement
        case "racetrack":
            return xt.LimitRacetrack, box | {"a": c, "b": d} | placement
        case "octagon":
            low, near = a * node.call("tan", c), b / node.call("tan", d)
            x, y = [a, near, -near, -a], [low, b, b, low]
            vertices = {"x_vertices": x + x[::-1], "y_vertices": y + [-each for each in y]}
            return xt.LimitPolygon, vertices | placement
    raise node.refusal(f"`apertype={shape}`")


def reversed_element(node: Node, definition: Definition) -> Definition:
    """As a beam sees it that comes the other way, in whose frame x and s have the other sign."""
    kind, given = definition
    limit = kind.__name__.startswith("Limit")
    if kind in (xt.DipoleEdge, xt.Rotation, xt.Translation):
        raise node.refusal("a reversal")
    if not limit and given.keys() & MISALIGNMENTS.values():
        raise node.refusal("a misalignment in a reversed sequence")
    attributes = {}
    for key, each in given.items():
        if key in ("k1", "k2s", "k3", "ks", "crab_voltage", "rot_s_rad", "shift_x"):
            each = -each
        elif key in ("knl", "ksl"):
            each = [-term if order % 2 == (key == "knl") else term for order, term in enumerate(each)]
        elif key == "x_vertices":
            each = [-x for x in each]
        elif key == "phase":
            each = math.pi - each
        attributes[key.replace("entry", "exit") if "entry" in key else key.replace("exit", "entry")] = each
    return kind, attributes
