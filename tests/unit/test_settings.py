import re
from pathlib import Path

import pytest

from feedsift import FeedsiftError
from feedsift.inference.calibration import Calibration, Scaling
from feedsift.judging.thresholds import ThresholdPolicy
from feedsift.records.labels import SIX_WAY
from feedsift.settings import Settings, load_settings

SCALING = Scaling(bias=[0] * 6, risk_bias=[0] * 7)
MODELS_OWN = Calibration(title=SCALING, image=SCALING, decisive=1, review=0.1, flag=0.3)
SATIRE = dict(zip(SIX_WAY, [0.2, 0.4, 0.1, 0.1, 0.1, 0.1], strict=True))


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("FEEDSIFT_CONFIG", str(path := tmp_path / "feedsift.toml"))
    return path


def test_a_flag_wins_over_a_variable_which_wins_over_the_file(config, monkeypatch):
    config.write_text('group = "file"\nmodel = "file"\nkafka = "file"')
    monkeypatch.setenv("FEEDSIFT_MODEL", "variable")
    monkeypatch.setenv("FEEDSIFT_KAFKA", "variable")
    settings = load_settings(kafka="flag", model=None)
    assert (settings.group, settings.model, settings.kafka) == ("file", "variable", "flag")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("flag_treshold = 1", "flag_treshold"),
        ("flag_threshold = 40", "less than"),
        ("[", "cannot be read"),
    ],
)
def test_a_mistake_in_the_file_is_named(config, text, cause):
    config.write_text(text)
    with pytest.raises(FeedsiftError, match=cause):
        load_settings()


def test_a_subreddits_thresholds_win_over_the_general_ones(config):
    config.write_text('flag_threshold = 0.5\n[subreddit_thresholds]\n"r/Funny" = { review = 0.45 }')
    decide = ThresholdPolicy(load_settings(), MODELS_OWN).decide
    assert decide(SATIRE, 0.4, "news") == ("review", "satire")
    assert decide(SATIRE, 0.4, "funny") == ("allow", "no_signal")
    assert decide(SATIRE, 0.5, "funny") == ("flag", "satire")
    assert decide(SATIRE, 0.01, None) == ("allow", "no_signal")


def test_the_manual_lists_every_setting_and_no_other():
    page = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    cells = " ".join(re.findall(r"^\| (`.*?) \|", page, re.M))
    assert set(re.findall(r"`([a-z_]+)`", cells)) == Settings.model_fields.keys()
