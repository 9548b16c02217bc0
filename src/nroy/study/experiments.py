"""The verb that chooses the next measurement."""

from nroy.study.folder import StudyFolder


class ExperimentVerbs(StudyFolder):
    pass
