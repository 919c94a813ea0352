"""Read-only pages. The server writes HTML and figures as JSON, and the browser draws those."""
