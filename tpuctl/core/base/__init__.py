"""What all the rest uses: errors, messages, limits, checks of arguments, deadlines and threads."""
