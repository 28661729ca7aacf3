"""The user's files, reached without following links out or running their code."""
