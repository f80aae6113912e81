"""Sign-in through OpenID Connect. It ends in an ordinary token, so nothing else in the server knows of it."""
