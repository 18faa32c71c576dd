"""Questions for people, and the proof of who answered them."""
