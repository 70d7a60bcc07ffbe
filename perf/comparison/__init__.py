"""Runs a workload on evenkeel and its peers, checks the answers, and reports the times. perf/compare starts it."""
