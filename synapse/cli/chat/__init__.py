"""`synapse chat`: an interactive conversation, in which each message is one run in one session."""
