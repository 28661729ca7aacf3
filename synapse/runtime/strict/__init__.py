"""What a strict run needs around its checks. Other runs never import it."""
