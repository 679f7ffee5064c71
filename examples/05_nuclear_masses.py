"""Follows tin's two-neutron separation energy past the measured isotopes, and draws it in tin.png."""

from matplotlib.figure import Figure

from caveat.nuclear import MassModel, chain, read_masses
from caveat.nuclear.plots import plot_chain

masses = read_masses()
# One kind of member on the elements near tin is quick. `MassModel.fit(masses)` is the real thing.
model = MassModel.fit(masses[masses.Z.between(47, 53)], network="gp", random_state=0)

tin = model.predict(chain("Sn120-160"), "S_2n")
print(tin[::4].drop(columns="trust_reason").to_string(index=False))

figure = Figure(layout="constrained")
plot_chain(figure.subplots(), tin, "S_2n", masses)
figure.savefig("tin.png")
