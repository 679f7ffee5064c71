"""The one way to run simulations: in local processes or on Dask, each result on disk as it arrives.

Every worker process imports this package, so it loads neither torch nor, until a table is met, pandas.
"""

from caveat.campaigns.running.outcome import Outcome, SimulationError
from caveat.campaigns.running.results import Results
from caveat.campaigns.running.runner import Runner, usable_cores

__all__ = ["Outcome", "Results", "Runner", "SimulationError", "usable_cores"]
