"""A second set of problems of the suite's kinds, on which no default was tuned."""

from benchmarks.suite import tables, unseen


def main():
    return tables.scores_of(unseen.PROBLEMS, peer_seeds=[1])
