"""Reports on finished runs: paired statistics, tables, figures and one page."""
