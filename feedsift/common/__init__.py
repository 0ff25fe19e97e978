"""Small tools that know nothing about posts or models."""
