"""Gets a post's image safely, and turns it into pixels."""
