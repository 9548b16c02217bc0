"""The Python interface to a study folder. Each method is one of the command's verbs.

The workflows are imported where they are used, so that light verbs do not load SciPy or numba.
"""

from nroy.study.experiments import ExperimentVerbs
from nroy.study.inference import InferenceVerbs
from nroy.study.matching import MatchingVerbs
from nroy.study.reporting import ReportingVerbs


class Study(MatchingVerbs, InferenceVerbs, ExperimentVerbs, ReportingVerbs):
    """A folder with a study.toml. Every call reads the folder afresh, so edits take effect."""
