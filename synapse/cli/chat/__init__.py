"""`synapse chat`: each message is one run, in one session."""
