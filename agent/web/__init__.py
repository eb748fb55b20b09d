"""The tools that reach the web, each behind the URL guard."""
