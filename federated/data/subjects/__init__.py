"""The subject table: who takes part, and what is known of them."""
