"""What an emulator looks like to someone deciding whether to trust it."""

from dataclasses import replace

from nroy.emulators.gp.fitting import Training, choose_transform
from nroy.emulators.gp.kernel import BELOW
from nroy.emulators.gp.output import OutputEmulator
from nroy.emulators.transforms import TRANSFORMS


def structure(emulator: OutputEmulator, level: int) -> dict[str, str | float]:
    stage = emulator.stages[level]
    link = ""
    if stage.below is not None and not emulator.constant:
        shape = "nonlinear" if stage.kernel.precisions[BELOW] else "linear"
        link = f"{shape}, slope {stage.scale:.2f}" if stage.origin == "runs" else stage.origin
        link = "none" if stage.detached else link
    varies = stage.inactive.slopes is not None or stage.stochastic.slopes is not None
    return {
        "covariance": "constant" if emulator.constant else stage.kernel.correlation.name,
        "noise": "varying" if varies else "constant",
        "link": link,
        "transform": emulator.transform.name,
        "inflation": stage.inflation,
    }


def caveat(emulator: OutputEmulator) -> str | None:
    if emulator.unidentified is None:
        return None
    return (
        "many runs share coordinates, as on a grid, so whole planes of them are held out where "
        "the design can spare them. That cannot test what happens between the planes or off the "
        "axes, where the intervals are widened by a prior. Add scattered runs to test it"
    )


def better_transform(training: Training) -> str | None:
    """The transform that the runs would choose, if it differs from the stated one."""
    learned = choose_transform(
        replace(training, judgements=replace(training.judgements, transform="auto"))
    )[0]
    if learned.name == training.judgements.transform:
        return None
    return learned.name if learned.name in TRANSFORMS else "auto"
