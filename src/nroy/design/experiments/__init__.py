"""Which real-world measurement to make next.

From `emulators` and `discrepancy`, `measurements` says what each could show at each point of the
region. `trials` takes points in turn as the truth, and finds the others that survive. `criteria`
and `rivals` score those survivors, `choice` searches for the best set, and `robustness` repeats it
under other judgements. `limits` says which error holds an experiment back. `preposterior` prepares
all that for one study, and `analysis` answers a `question` with it.
"""
