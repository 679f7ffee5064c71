from .migrations import trends_to_ramps as trends_to_ramps
from .storage import MODEL_FILE as MODEL_FILE
from .storage import Contents as Contents
from .verdicts import Finding as Finding
from .verdicts import put_in_words as put_in_words
