import io
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib.figure import Figure

from caveat import CaveatError, CaveatWarning, Surrogate
from caveat.encoding.formulas import evaluate
from caveat.nuclear import QUANTITIES, LiquidDrop, MassModel, chain, chart, named, read_masses, tabulated
from caveat.nuclear.formulas import FEATURES
from caveat.nuclear.plots import plot_chain, plot_chart

QUICK = ("--network", "gp", "--steps", 5, "--no-rehearse")


@pytest.fixture(scope="module")
def masses():
    return read_masses().query("40 <= Z <= 60")


@pytest.fixture(scope="module")
def model(masses):
    unseen = masses.Z.eq(50) & masses.N.isin([68, 69, 70])
    return MassModel.fit(masses[~unseen], network="gp", random_state=0, progress=False)


@pytest.fixture(scope="module")
def model_file(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("nuclear") / "masses.caveat"
    model.save(path)
    return path


def features(name):
    columns = {key: torch.tensor(named(name)[key].to_numpy(float)) for key in "NZ"}
    for key, formula in FEATURES.items():
        columns[key] = evaluate(formula, columns)
    return {key: columns[key].item() for key in FEATURES}


@pytest.mark.parametrize(
    ("name", "neutrons", "protons", "promiscuity"),
    [("Pb208", 0, 0, 0), ("Sn120", 12, 0, 0), ("Dy170", 22, 16, 352 / 38), ("U238", 20, 10, 200 / 30)],
)
def test_valence_nucleons(name, neutrons, protons, promiscuity):
    found = features(name)
    assert (found["valence_more"], found["valence_fewer"]) == (neutrons, protons)
    assert found["promiscuity"] == pytest.approx(promiscuity)


def test_mirror_nuclei_share_their_features():
    assert features("Ca37") == features("Cl37") != features("Ar37")


@pytest.mark.parametrize(
    ("quantity", "known"),
    [("binding_energy", 1020.54), ("S_n", 9.10), ("S_2n", 15.59), ("S_p", 10.69), ("S_2p", 18.97)],
)
def test_energies_of_tin_120_which_was_left_out(model, quantity, known):
    estimate = model.estimate(named("Sn120"), quantity)
    assert estimate.mean == pytest.approx([known], abs=0.3)
    assert 0.01 < estimate.std[0] < 0.5


def test_far_out_most_of_the_error_cancels_in_a_separation_energy(model):
    nucleus = named("Sn160")
    assert model.estimate(nucleus, "S_2n").std < 0.7 * model.estimate(nucleus).std


def test_a_row_has_the_worst_verdict_of_its_quantities(model):
    table = model.predict(named("Sn116"), QUANTITIES, tolerance={"S_p": 1e-4})
    assert table.trust[0] == "unreliable"
    assert table.trust_reason[0].startswith("S_p may be off")
    assert model.predict(named("Sn116"), QUANTITIES).trust[0] == "trusted"


def test_rows_with_no_answer_are_kept(model):
    table = model.predict(pd.DataFrame({"n": [66, None, 1], "z": [50, 50, 1]}, index=[7, 7, 3]), "S_2n")
    assert table.index.tolist() == [7, 7, 3]
    assert table.trust.tolist() == ["trusted", "unreliable", "unreliable"]
    assert table.S_2n_pred.isna().tolist() == [False, True, True]
    assert model.predict(named([]), QUANTITIES).empty


@pytest.mark.parametrize("n", [66.5, -2])
def test_counts_must_be_whole(model, n):
    with pytest.raises(CaveatError, match=f"whole number.*got {n} in data row 2"):
        model.estimate(pd.DataFrame({"N": [66, n], "Z": 50}))


def test_estimates_are_learned_only_if_asked_for(masses):
    few = masses.query("48 <= Z <= 51").assign(
        origin=lambda rows: np.where(rows.N < 60, "estimated", "measured")
    )
    options = {"network": "gp", "steps": 2, "rehearse": False, "progress": False}
    assert MassModel.fit(few, **options).surrogate.summary_.rows == (few.N >= 60).sum()
    assert MassModel.fit(few, estimated=True, **options).surrogate.summary_.rows == len(few)
    with pytest.raises(CaveatError, match=r"needs \d+ nuclei.*got 0"):
        MassModel.fit(few.head(5))


def test_the_ends_of_chains_held_out_of_ame2012(data_dir):
    masses = read_masses(data_dir / "nuclear" / "mass.mas12").query("origin == 'measured'")
    chains = masses.groupby("Z").N
    ends = masses.N.eq(chains.transform("min")) | masses.N.eq(chains.transform("max"))
    ends &= (masses.N >= 8) & (masses.Z >= 8)
    model = MassModel.fit(masses[~ends], network="gp", rehearse=False, random_state=0, progress=False)
    errors = model.estimate(masses[ends]).mean - masses.binding_energy[ends]
    assert np.sqrt(np.mean(errors**2)) < 0.35


def model_of(binding):
    return SimpleNamespace(
        estimate=lambda nuclei: SimpleNamespace(mean=binding(*nuclei[["N", "Z"]].to_numpy().T))
    )


def test_the_chart_reaches_past_both_drip_lines_of_a_model_that_binds_more():
    binding = LiquidDrop(15.7, 17.8, 0.62, 20.5, 12).binding_energy
    ends = chart(model_of(binding)).query("8 <= Z <= 90").groupby("Z").N.agg(["min", "max"])
    usual = chart().query("8 <= Z <= 90").groupby("Z").N.agg(["min", "max"])
    assert (ends["min"] < usual["min"]).any()
    assert (ends["max"] > usual["max"]).any()
    z = ends.index
    for step in (0, 1):
        first, last = ends["min"] + step, ends["max"] - step
        assert (binding(first, z) < binding(first, z - 2)).all()
        assert (binding(last, z) < binding(last - 2, z)).all()


def test_a_chain_reaches_past_nuclei_that_are_bound_again_and_ends_at_its_limit():
    drop = LiquidDrop(15.7, 17.8, 0.71, 23.2, 12).binding_energy
    assert chain("Ca", model_of(lambda n, z: drop(n, z) + 50 * (n >= 70))).N.max() == 71 + 6
    with pytest.warns(CaveatWarning, match="no drip line.*for Ca"):
        assert chain("Ca", model_of(lambda n, z: 8.0 * (n + z))).N.max() == 90
    assert chain("Ca", model_of(lambda n, z: n * np.nan)).equals(chain("Ca"))


def test_the_commands_chain_ends_past_the_drip_lines_of_its_model(run, masses, tmp_path):
    soft = masses.assign(
        binding_energy=LiquidDrop(15.7, 17.8, 0.62, 20.5, 12).binding_energy(masses.N, masses.Z)
    )
    MassModel.fit(soft, network="gp", steps=2, rehearse=False, progress=False).save(tmp_path / "m")
    out = run(
        "nuclear", "predict", tmp_path / "m", "--chain", "Sn", "--quantity", "S_2n", "--quantity", "S_2p"
    )[1]
    table = pd.read_csv(io.StringIO(out))
    assert len(table) > len(chain("Sn"))
    assert (table.S_2p_pred[:6] < 0).all()
    assert (table.S_2n_pred[-6:] < 0).all()


def test_chain_plot_draws_the_intervals_and_the_measurements(model, masses):
    table, axis = model.predict(chain("Sn112-124"), "S_2n"), Figure().subplots()
    plot_chain(axis, table, "S_2n", masses)
    bars = np.concatenate([bars.get_segments() for bars in axis.collections])
    assert np.sort(bars[:, 0, 1]) == pytest.approx(np.sort(table.S_2n_lower))
    assert np.sort(bars[:, 1, 1]) == pytest.approx(np.sort(table.S_2n_upper))
    (measured,) = (line for line in axis.lines if line.get_label() == "measured")
    assert measured.get_ydata() == pytest.approx(tabulated(masses, table, "S_2n"))


def test_chart_puts_each_nucleus_in_the_colour_of_its_verdict(model):
    table, axis = model.predict(named(["Sn116", "U238"])), Figure().subplots()
    plot_chart(axis, table)
    corners = {cells.get_label(): cells.get_paths()[0].vertices[0].tolist() for cells in axis.collections}
    assert corners == {"trusted": [65.5, 49.5], "unreliable": [145.5, 91.5]}
    with pytest.raises(CaveatError, match="one element; got 2"):
        plot_chain(axis, table)
    with pytest.raises(CaveatError, match="no 'S_n_pred'"):
        plot_chart(axis, table, "S_n")


def test_fit_command_writes_an_ordinary_model_file(run, masses, tmp_path):
    table = masses.assign(A=masses.N + masses.Z, energy=-masses.binding_energy)[["Z", "N", "A", "energy"]]
    table.to_csv(tmp_path / "hfb.dat", sep=" ", index=False, header=["Z", "N", "A", "Binding_Energy_(MeV)"])
    (tmp_path / "nuclei.csv").write_text("N,Z\n66,50\n")
    code, out, err = run("nuclear", "fit", tmp_path / "hfb.dat", "-o", tmp_path / "m.caveat", *QUICK)
    assert (code, out) == (0, "")
    assert f"{len(masses)} calculated" in err
    plain = run("predict", tmp_path / "m.caveat", tmp_path / "nuclei.csv")[1]
    assert pd.read_csv(io.StringIO(plain)).binding_energy_pred[0] == pytest.approx(988.68, abs=0.5)
    assert run("nuclear", "predict", tmp_path / "m.caveat", "--table", tmp_path / "nuclei.csv")[1] == plain


def test_predict_command_by_name_and_chain(run, model, model_file):
    options = ("--chain", "Te124-125", "--quantity", "S_n", "--level", 0.5)
    code, out, err = run("nuclear", "predict", model_file, "116Sn", *options)
    table = pd.read_csv(io.StringIO(out))
    assert (code, err) == (0, "Nuclei: 3 trusted\n")
    assert table.nucleus.tolist() == ["Sn116", "Te124", "Te125"]
    assert table.S_n_upper.to_numpy() == pytest.approx(model.estimate(table, "S_n").interval(0.5)[1])


def test_an_earlier_output_can_be_predicted_again(run, model_file, tmp_path):
    assert run("nuclear", "predict", model_file, "Sn116", "-o", tmp_path / "first.csv")[:2] == (0, "")
    out = run("nuclear", "predict", model_file, "--table", tmp_path / "first.csv", "--tolerance", 1e-4)[1]
    row = pd.read_csv(io.StringIO(out)).iloc[0]
    assert (row.trust_input, row.trust) == ("trusted", "unreliable")


@pytest.mark.parametrize(
    ("nuclei", "name", "start"),
    [(["--chain", "Sn"], "a.png", b"\x89PNG"), (["Sn116", "Te130"], "a.pdf", b"%PDF")],
)
def test_plot_files(run, model_file, tmp_path, nuclei, name, start):
    assert run("nuclear", "predict", model_file, *nuclei, "--plot", tmp_path / name)[0] == 0
    assert [file.read_bytes()[:4] for file in tmp_path.iterdir()] == [start]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "in one way"),
        (["Sn116", "--chart"], "in one way"),
        (["Tin"], "like Ca54"),
        (["Sn116", "--quantity", "Q"], "one of binding_energy, S_n"),
        (["Sn116", "--level", 90], "between 0 and 1"),
        (["Sn116", "--tolerance", "S_n=1"], "got 'S_n'"),
        (["Sn116", "--plot", "a.bmp"], ".png, .pdf or .svg"),
        (["Sn116", "--masses", "mass.mas12"], "no --plot"),
        (["H1", "--plot", "a.png"], "nucleus with a prediction"),
    ],
)
def test_mistakes_are_one_message(run, model_file, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    code, out, err = run("nuclear", "predict", model_file, *arguments)
    assert (code, out, list(tmp_path.iterdir())) == (1, "", [])
    assert message in err


def test_other_models_are_refused(tmp_path):
    rows = pd.DataFrame({"x": np.linspace(0, 1, 30)})
    Surrogate(network="gp", steps=2, rehearse=False).fit(rows, np.sin(rows.x).rename("y")).save(
        tmp_path / "m"
    )
    with pytest.raises(CaveatError, match="from N and Z; got y from x"):
        MassModel.load(tmp_path / "m")


def test_trusted_nuclei_that_were_first_measured_later_are_covered(data_dir):
    old, new = (
        read_masses(data_dir / "nuclear" / name).query("origin == 'measured'")
        for name in ("mass.mas12", "mass_1.mas20.txt")
    )
    new = new[np.isnan(tabulated(old, new)) & (new.N >= 8) & (new.Z >= 8)]
    estimate = MassModel.fit(old, random_state=0, progress=False).estimate(new)
    (lower, upper), trusted = estimate.interval(), estimate.trust == "trusted"
    assert trusted.sum() > 20
    assert ((lower <= new.binding_energy) & (new.binding_energy <= upper))[trusted].mean() > 0.85
