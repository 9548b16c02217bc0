"""The methods of `Study`, by topic.

Each imports its verb where it is used, so that light verbs load neither SciPy nor numba.
"""
