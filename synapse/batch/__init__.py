"""`synapse batch`: runs many tasks from one file, each as a dry run with a result and a patch."""
