"""The records that flow through feedsift: posts, verdicts and decisions."""
