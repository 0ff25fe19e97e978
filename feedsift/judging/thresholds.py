"""From scores and risk to an action and a label."""

from feedsift.inference.calibration import Calibration
from feedsift.records.labels import NO_SIGNAL
from feedsift.records.reddit_names import bare_subreddit
from feedsift.records.verdict import Action
from feedsift.settings import Settings, Thresholds


class ThresholdPolicy:
    """A subreddit's thresholds win over the general settings, which win over the model's own."""

    def __init__(self, settings: Settings, calibration: Calibration) -> None:
        general = Thresholds(review=settings.review_threshold, flag=settings.flag_threshold)
        self._general = _override((calibration.review, calibration.flag), general)
        self._by_subreddit = {
            _key(name): _override(self._general, thresholds)
            for name, thresholds in settings.subreddit_thresholds.items()
        }

    def decide(
        self, scores: dict[str, float], risk: float, subreddit: str | None
    ) -> tuple[Action, str]:
        review, flag = self._by_subreddit.get(_key(subreddit or ""), self._general)
        likeliest_fake = max((name for name in scores if name != "true"), key=scores.__getitem__)
        if risk >= flag:
            return "flag", likeliest_fake
        if risk >= review:
            return "review", likeliest_fake
        return "allow", NO_SIGNAL


def _override(base: tuple[float, float], thresholds: Thresholds) -> tuple[float, float]:
    return (
        base[0] if thresholds.review is None else thresholds.review,
        base[1] if thresholds.flag is None else thresholds.flag,
    )


def _key(subreddit: str) -> str:
    return bare_subreddit(subreddit).lower()
