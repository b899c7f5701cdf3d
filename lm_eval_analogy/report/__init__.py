"""The report: one offline page, its tables as Markdown, CSV and LaTeX, and its figures as PDF."""
