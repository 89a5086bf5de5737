"""Reports as HTML, Excel and Markdown."""
