from .running import Outcome as Outcome
from .running import Results as Results
from .running import Runner as Runner
from .running import usable_cores as usable_cores
