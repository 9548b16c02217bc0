"""The verbs that draw a study."""

from nroy.study.folder import StudyFolder


class ReportingVerbs(StudyFolder):
    pass
