"""The verbs that give posteriors, forecasts and sensitivities."""

from nroy.study.folder import StudyFolder


class InferenceVerbs(StudyFolder):
    pass
