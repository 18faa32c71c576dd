"""`squadron audit`: what is known of a commit, as a report and as a portable record."""
