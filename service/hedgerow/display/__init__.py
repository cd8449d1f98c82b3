"""The words, numbers, colours and comparisons that the dashboard, the reports and the terminal share.

It imports only the standard library.
"""
