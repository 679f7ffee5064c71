"""The columns of a scan's tables, other than the study's parameters and the thresholds."""

UNITS = {
    "rad": ["angle"],
    "sigma": ["radius", "shift", "da", "da_mean", "da_min"],
    "turns": ["turns"],
    "m": ["geometric_emittance", "emittance_x", "emittance_y", "beta_max_x", "beta_max_y"],
    "2 pi rad": ["phase_advance_x", "phase_advance_y"],
    "1/m": ["dqx_djx", "dqx_djy", "dqy_djy"],
    "1/m^2": ["d2qx_djx2", "d2qx_djxdjy", "d2qx_djy2", "d2qy_djy2"],
}
WITHOUT_UNITS = [
    *("config", "status", "reason", "threshold", "censored", "censored_rays", "alpha_max_x", "alpha_max_y"),
    *("reached_qx", "reached_qy", "reached_chromaticity_x", "reached_chromaticity_y", "qs"),
]
COLUMNS = {*WITHOUT_UNITS, *(name for names in UNITS.values() for name in names)}
