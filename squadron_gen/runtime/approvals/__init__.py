"""Questions, answers and signatures, and what a yes covers."""
