"""One module for each benchmark, and what they share: parameters, cases and the program's output."""
