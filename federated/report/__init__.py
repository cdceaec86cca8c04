"""A study's results as words, figures, a page and files for other programs.

All of it is made from the results alone, so a shareable page can hold nothing restricted.
"""
