from .converting import convert as convert
from .describing import describe as describe
from .penalty import convert_penalty as convert_penalty
from .result_files import read_results as read_results
from .running import run as run
from .stubs import read_jobs as read_jobs
