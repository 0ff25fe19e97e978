"""Commands that repair the cache, or send posts through again."""
