"""What a user or a mail server can ask for, each written once. Front ends only translate."""
