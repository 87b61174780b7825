from .plan import Plan as Plan
from .result import StudyResult as StudyResult
from .workflow import Study as Study
