from .model import Decoder as Decoder
from .model import StudyModel as StudyModel
from .plan import Plan as Plan
from .result import StudyResult as StudyResult
from .workflow import Study as Study
