from .metrics import COVERAGE_LEVELS as COVERAGE_LEVELS
