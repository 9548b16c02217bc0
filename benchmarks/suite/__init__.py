"""Calibration problems with exact answers, and the scores of `match` on them."""


def main():
    from benchmarks.suite import problems, tables

    return tables.scores_of(problems.PROBLEMS)
