"""Fakeddit's classes, in the order of its numeric labels."""

SIX_WAY = ("true", "satire", "false_connection", "imposter", "manipulated", "misleading")
CLASSES = {
    2: ("fake", "true"),
    3: ("true", "fake_with_true_text", "fake_with_false_text"),
    6: SIX_WAY,
}
# The model's labels for a post that it allows. It checks no facts, so only a moderator says `true`.
NO_SIGNAL = "no_signal"
UNSURE = "unsure"
