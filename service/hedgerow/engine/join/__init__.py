"""The join of questions with their labels. ``rules.py`` says what happens, and the rest gives it room and time."""
