"""Arguments, output and exit status. No logic, and no heavy import before a command runs."""
