"""From a raw reply to the analogies in it."""
