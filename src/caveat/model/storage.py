"""The model file."""

from caveat.io.records import Record
from caveat.io.stored import FileFormat
from caveat.model.integrity import check_model
from caveat.model.migrations import MIGRATIONS
from caveat.model.state import Model
from caveat.options import Options


class Contents(Record):
    options: Options
    model: Model


MODEL_FILE = FileFormat("caveat", Contents, MIGRATIONS, lambda contents: check_model(contents.model))
