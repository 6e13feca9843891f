"""The rows of a job, in memory or on disk."""
