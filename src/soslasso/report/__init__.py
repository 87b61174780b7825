"""Parts of the HTML reports."""
