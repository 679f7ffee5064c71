import numpy as np
import pandas as pd
import pytest

from caveat import CaveatError
from caveat.nuclear import LiquidDrop, chain, chart, named, read_masses, tabulated

# N, Z, mass excess and binding energy per nucleon in keV (AME2016), and whether they are estimates.
ROWS = [
    (1, 0, 8071.31713, 0.0, False),
    (0, 1, 7288.97061, 0.0, False),
    (1, 1, 13135.72176, 1112.283, False),
    (0, 3, 28667, -2267, True),
    (2, 2, 2424.91561, 7073.915, False),
]
# The format that the header states, then the width and decimals of each number.
LAYOUTS = {
    2016: ("f13.5,f11.5,f11.3,f9.3,1x,a2,f11.3,f9.3,1x,i3,1x,f12.5,f11.5", [(13, 5), (11, 5), (11, 3)], 123),
    2020: ("f14.6,f12.6,f13.5,1x,f10.5,1x,a2,f13.5,f11.5,1x,i3,1x,f13.6", [(14, 6), (12, 6), (13, 5)], 135),
}
MASS_EXPLORER = """\
  Symbol  Z   N   A   Binding_Energy_(MeV)  S_p_(MeV)
    He    2   2   4      -30.5              No_Data
    He    2   4   6      No_Data            No_Data
    O     8   8  16      -128.25            11.5
"""


def ame_text(edition=2016, rows=ROWS):
    form, fields, length = LAYOUTS[edition]
    lines = [
        "1    a0                A T O M I C   M A S S   A D J U S T M E N T",
        "0                      A=   0 TO   4",
        f"   format    :  a1,i3,i5,i5,i5,1x,a3,a4,1x,{form}",
        "1N-Z    N    Z   A  EL    O     MASS EXCESS       BINDING ENERGY/A",
        "                                   (keV)                (keV)",
    ]
    for n, z, excess, per_nucleon, estimated in rows:
        numbers = "".join(
            f"{value:{width - decimals - 1}.0f}#".ljust(width)
            if estimated
            else f"{value:{width}.{decimals}f}"
            for value, (width, decimals) in zip((excess, 2, per_nucleon), fields, strict=True)
        )
        lines.append(f"0{n - z:3}{n:5}{z:5}{n + z:5} X       {numbers}".ljust(length - 7) + "0.00049")
    return "\n".join(lines) + "\n"


@pytest.fixture
def read(tmp_path):
    def read_text(text):
        (tmp_path / "masses").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_masses(tmp_path / "masses")

    return read_text


@pytest.mark.parametrize("edition", LAYOUTS)
def test_ame_gives_known_binding_energies_and_keeps_estimates_apart(read, edition):
    masses = read(ame_text(edition)).set_index(["N", "Z"])
    assert masses.binding_energy[1, 1] == pytest.approx(2.224566, abs=1e-6)
    assert masses.binding_energy[2, 2] == pytest.approx(28.29566, abs=1e-5)
    assert masses.uncertainty[2, 2] == pytest.approx(0.002)
    assert masses.origin.value_counts().to_dict() == {"measured": 4, "estimated": 1}
    assert masses.origin[0, 3] == "estimated"


def test_the_ame2020_file_whose_header_misstates_its_columns(read):
    misstated = ame_text(2020).replace("f13.5,1x,f10.5", "f15.5,f11.5")
    assert misstated != ame_text(2020)
    pd.testing.assert_frame_equal(read(misstated), read(ame_text(2020)), check_exact=True)


def test_mass_explorer_energies_become_positive_and_missing_ones_are_left_out(read):
    masses = read(MASS_EXPLORER)
    assert masses.drop(columns="uncertainty").to_numpy().tolist() == [
        [2, 2, 30.5, "calculated"],
        [8, 8, 128.25, "calculated"],
    ]


@pytest.mark.parametrize("text", [ame_text(2016), ame_text(2020), MASS_EXPLORER], ids=["2016", "2020", "HFB"])
def test_windows_line_ends_and_trailing_blank_lines_change_nothing(read, text):
    pd.testing.assert_frame_equal(read("\ufeff" + text.replace("\n", "\r\n") + "\r\n  \r\n"), read(text))


DAMAGED = {
    "empty": ("", "is empty"),
    "csv": ("N,Z,B\n1,1,2.2\n", "starts with 'N,Z,B'"),
    "binary": (bytes(range(128, 256)), "AME or MassExplorer"),
    "cut in the header": (ame_text()[:150], "cut header"),
    "cut after the header": (ame_text(rows=[]), "cut at A = 0"),
    "cut between lines": (ame_text(rows=ROWS[:-1]), "reach A = 4.*cut at A = 3"),
    "cut in a line": (ame_text()[:-40], "whole.*line 10"),
    "another AME table": (ame_text().replace("MASS EXCESS", "S(2n)"), "unrounded mass table"),
    "columns shifted": (ame_text().replace("0  0    2    2    4", "0 0 2 2 4"), "fixed columns.*line 10"),
    "letter in a number": (ame_text().replace("13135.7", "13l35.7"), "fixed columns.*line 8"),
    "wrong digit": (ame_text().replace("13135.7", "13136.7"), "must agree.*line 8"),
    "no neutron": (ame_text(rows=ROWS[1:]), "neutron and hydrogen"),
    "repeated": (ame_text(rows=[*ROWS, ROWS[-1]]), "N = 2, Z = 2 again"),
    "HFB cut": (MASS_EXPLORER[:-20], "6 fields.*line 4"),
    "HFB header only": (MASS_EXPLORER.splitlines()[0], "got none"),
    "HFB sign": (MASS_EXPLORER.replace("-30.5", "30.5"), "negative.*line 2"),
    "HFB NaN": (MASS_EXPLORER.replace("-30.5", "nan"), "finite.*line 2"),
    "HFB counts": (MASS_EXPLORER.replace("16", "17"), "add up to A.*line 4"),
}


@pytest.mark.parametrize(("text", "message"), DAMAGED.values(), ids=DAMAGED)
def test_damaged_and_foreign_files_are_refused(read, text, message):
    with pytest.raises(CaveatError, match=message):
        read(text)


@pytest.mark.parametrize("name", ["absent", "."])
def test_unreadable_path(tmp_path, name):
    with pytest.raises(CaveatError, match="Cannot read"):
        read_masses(tmp_path / name)


def test_bundled_masses():
    masses = read_masses()
    assert masses.origin.value_counts().to_dict() == {"measured": 2939 - 453, "estimated": 453}
    known = {"He4": 28.296, "O16": 127.619, "Fe56": 492.260, "Pb208": 1636.430}
    assert tabulated(masses, named(known)) == pytest.approx(list(known.values()), abs=2e-3)


@pytest.mark.parametrize(
    ("quantity", "known"), [("S_n", 7.368), ("S_2n", 14.106), ("S_p", 8.003), ("S_2p", 15.381)]
)
def test_separation_energies_of_lead_208(quantity, known):
    assert tabulated(read_masses(), named("Pb208"), quantity) == pytest.approx([known], abs=0.01)


def test_an_estimate_is_no_tabulated_value(read):
    assert np.isnan(tabulated(read(ame_text()), named(["Li3", "C12"]))).all()


@pytest.mark.parametrize(
    ("file", "origin", "count"),
    [
        ("mass.mas12", "measured", 2438),
        ("mass16.txt", "measured", 2498),
        ("mass.mas20", "measured", 2550),
        ("mass_1.mas20.txt", "measured", 2550),
        ("SLY4_all_nuclei.dat", "calculated", 7264),
    ],
)
def test_published_tables(data_dir, file, origin, count):
    masses = read_masses(data_dir / "nuclear" / file)
    assert (masses.origin == origin).sum() == count
    assert tabulated(masses, named("Pb208")) == pytest.approx([1636.43], abs=0.01 if count < 7000 else 3)


def test_liquid_drop_has_the_reference_coefficients(data_dir):
    drop = LiquidDrop.fit(read_masses(data_dir / "nuclear" / "mass.mas12"))
    assert drop == pytest.approx((15.688, 17.750, 0.7127, 23.172, 11.836), abs=5e-4)


def test_liquid_drop_by_hand():
    # A = 64 has whole roots: 16·64 − 18·16 − 0.7·28·27/4 − 23·64/64 + 12/8, and so on.
    drop = LiquidDrop(16, 18, 0.7, 23, 12)
    assert drop.binding_energy([36, 35], [28, 29]) == pytest.approx([582.2, 579.4625])


def test_liquid_drop_needs_enough_nuclei(read):
    with pytest.raises(CaveatError, match="all five terms; got 1"):
        LiquidDrop.fit(read(MASS_EXPLORER))


def test_names():
    nuclei = named(["Ca54", "54Ca", "ca-54", "54-CA", "N15", "Ubn300"])
    assert nuclei.to_numpy().tolist() == [["Ca54", 34, 20]] * 4 + [["N15", 8, 7], ["Ubn300", 180, 120]]
    assert chain("Ca40-42").nucleus.tolist() == ["Ca40", "Ca41", "Ca42"]


@pytest.mark.parametrize(
    ("parse", "text", "message"),
    [
        (named, "Ca", "like Ca54"),
        (named, "Xx54", "symbol"),
        (named, "Ca19", "at least its 20 protons; got 19"),
        (chain, "Ca54", "range"),
        (chain, "Ca60-40", "rising"),
    ],
)
def test_wrong_names(parse, text, message):
    with pytest.raises(CaveatError, match=message):
        parse(text)


def test_the_chart_holds_every_measured_nucleus_and_little_more_than_the_bound_ones():
    nuclei, measured = chart(), read_masses().query("origin == 'measured' and N > 0")
    assert len(measured.merge(nuclei)) == len(measured)
    assert 7000 < len(nuclei) < 10_000
