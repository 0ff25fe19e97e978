"""Sources of posts, and the sender that puts them on the topic."""
