"""`thervis reproduce`: each paper's experiments as data, one runner, and the report."""
