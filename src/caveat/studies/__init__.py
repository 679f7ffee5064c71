"""Studies of any table, which use `Surrogate` as a user would."""
