"""From tasks to plans: the hybrid probability tree as a DAG."""
