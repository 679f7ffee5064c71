from .calibration import Calibration as Calibration
from .calibration import HeldOut as HeldOut
from .prediction import Prediction as Prediction
from .student_t import ONE_SIGMA as ONE_SIGMA
