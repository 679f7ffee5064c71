from .storage import MODEL_FILE as MODEL_FILE
from .storage import Contents as Contents
from .verdicts import Finding as Finding
from .verdicts import put_in_words as put_in_words
