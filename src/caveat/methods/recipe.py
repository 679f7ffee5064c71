"""The settings that say how members are made, and which of them each method takes."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from caveat.io.records import Record
from caveat.methods.sampling import Spread

Method = Literal["ensemble", "bagging", "bootstrap", "dropout", "mixed", "epochs", "laplace", "constant"]
Measure = Literal["pearson", "rmse"]
Count = Annotated[int, Field(ge=1)]
Width = Annotated[int, Field(ge=1, le=4096)]

MAX_PASSES = 1024
BLENDED = ("auto", "mlp", "small", "gp")
RESAMPLED = ("bagging", "bootstrap", "mixed")
DROPPED = ("dropout", "mixed")
SINGLE = ("dropout", "epochs", "laplace", "constant")
TAKEN_BY = {
    "members": ("ensemble", *RESAMPLED, "epochs"),
    "passes": DROPPED,
    "prediction_rate": DROPPED,
    "dropout_search": DROPPED,
    "fraction": (*RESAMPLED, *SINGLE),
    "replacement": ("bagging", "mixed"),
    "spread": (*RESAMPLED, "dropout", "epochs"),
    "snapshot_every": ("epochs",),
    "trained": ("dropout", "constant"),
}
NOT_FOR_BLEND = ("epochs", "anneal", "dropout_rate", "dropout_sites", "exact_dropout")
OF_TRAINING = ("steps", "epochs", "batch_size", "learning_rate", "anneal", "dropout_rate", "fraction")


class Recipe(Record):
    """`Surrogate` documents each one."""

    method: Method
    network: Literal["auto", "mlp", "small", "gp", "relu", "transformer", "transformer-paper", "module"]
    calibrate: bool
    members: Annotated[int, Field(ge=2, le=256)] | None = None
    width: Width | Annotated[list[Width], Field(min_length=1, max_length=32)] | None = None
    depth: Annotated[int, Field(ge=1, le=32)] | None = None
    steps: Count | None = None
    batch_size: Count | None = None
    learning_rate: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    optimizer: Literal["soap", "adam", "sgd"]
    loss: Literal["likelihood", "mse", "mae"]
    device: str
    epochs: Count | None = None
    anneal: bool = True
    fraction: Annotated[float, Field(gt=0, le=1)] | None = None
    replacement: bool = False
    spread: Spread = "std"
    passes: Annotated[int, Field(ge=2, le=MAX_PASSES)] | None = None
    dropout_rate: Annotated[float, Field(ge=0, lt=1)] | None = None
    prediction_rate: Annotated[float, Field(gt=0, lt=1)] | None = None
    dropout_sites: Annotated[list[str], Field(min_length=1)] | None = None
    exact_dropout: bool = False
    dropout_search: Measure | None = None
    snapshot_every: Count | None = None
    trained: bool = False

    @property
    def blended(self) -> bool:
        """Whether this is the default's blend of kinds, and not one network of the user's choice."""
        return self.method == "ensemble" and self.network in BLENDED

    @model_validator(mode="after")
    def _agree(self) -> Self:
        """A setting that would do nothing is a mistake, and so is refused."""
        for name in self._changed(*TAKEN_BY):
            if self.method not in TAKEN_BY[name]:
                raise ValueError(f"{name} is for {', '.join(TAKEN_BY[name])}; got method={self.method!r}")
        if self.method == "ensemble" and self.members is not None and (self.members % 2 or self.members < 4):
            raise ValueError(f"members should be a multiple of 2, and at least 4; got {self.members}")
        if self.method != "ensemble" and self.network in ("small", "gp"):
            raise ValueError(f"network={self.network!r} is for the ensemble; got method={self.method!r}")
        if self.fraction == 1 and not self.replacement:
            raise ValueError("fraction must leave rows to hold out; got 1 without replacement")
        if self.trained and self.network != "module":
            raise ValueError(f"trained needs your module as network; got {self.network!r}")
        layered = isinstance(self.width, list)
        conflicts = {
            "with the default ensemble's networks": self.blended * NOT_FOR_BLEND,
            "with a module that is trained already": self.trained * OF_TRAINING,
            "with your own module": (self.network == "module") * ("width", "depth"),
            "beside epochs": bool(self.epochs) * ("steps",),
            "beside a width for each layer": layered * ("depth",),
            "beside dropout_search": bool(self.dropout_search) * ("prediction_rate",),
            "as a list with this network": (layered and (self.blended or "transformer" in self.network))
            * ("width",),
        }
        for context, names in conflicts.items():
            for name in self._changed(*names):
                raise ValueError(f"{name} has no meaning {context}; got {getattr(self, name)!r}")
        return self

    def _changed(self, *names: str) -> list[str]:
        return [name for name in names if getattr(self, name) != Recipe.model_fields[name].default]
