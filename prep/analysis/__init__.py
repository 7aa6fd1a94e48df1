"""Questions about features and datasets."""
