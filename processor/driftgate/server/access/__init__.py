"""Who is let in: tokens, TLS, and keeping other sites' pages out."""
