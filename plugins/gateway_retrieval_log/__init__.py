"""The retrieval_log plugin."""
